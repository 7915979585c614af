"""A real S3 server on loopback. Run as a module, it installs that."""

import secrets
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import orjson

from controller.sandbox.binaries import find_or_install
from controller.sandbox.processes import ProcessGroup, free_port
from tests.support.waiting import eventually

BUCKET = "pods"
_PARTS = ("master", "volume", "filer", "s3")


def weed():
    return find_or_install("weed", ["seaweedfs"])


class S3:
    """Always hand a client the whole of `env`: without keys, obstore asks a cloud's metadata address."""

    def __enter__(self):
        self._group = group = ProcessGroup()
        self.key, self.secret = secrets.token_hex(10), secrets.token_hex(20)
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": "podsweep", "credentials": credentials, "actions": ["Admin"]}
        (config := group.directory / "s3.json").write_bytes(orjson.dumps({"identities": [identity]}))
        ports = {f"{part}.port{protocol}": free_port() for part in _PARTS for protocol in ("", ".grpc")}
        # It has no flag for where these go.
        self._sockets = [
            Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock") for part in _PARTS
        ]
        self.process = group.spawn(
            [
                weed(),
                "server",
                "-s3",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                *(f"-{flag}={port}" for flag, port in ports.items()),
                "-s3.port.iceberg=0",
                "-master.telemetry=false",
                "-master.peers=none",
                "-master.volumeSizeLimitMB=256",
                "-volume.minFreeSpace=64MiB",
                f"-dir={group.directory}",
                f"-s3.config={config}",
                *(f"-{part}.localSocket={group.directory / part}.sock" for part in ("filer", "s3")),
            ]
        )
        self.env = {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            **dict.fromkeys(
                ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://127.0.0.1:{ports['s3.port']}"
            ),
            "AWS_ALLOW_HTTP": "true",
            "NO_PROXY": "127.0.0.1",
        }
        # A folder under /buckets is a bucket.
        eventually(lambda: self._status("POST", ports["filer.port"], f"/buckets/{BUCKET}/") == 201)
        eventually(lambda: self._status("GET", ports["s3.port"], "/status") == 200)
        return self

    def __exit__(self, *_):
        self._group.close()
        for path in self._sockets:
            path.unlink(missing_ok=True)

    def _status(self, method, port, path):
        assert self.process.running, self.process.output()
        with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as link:
            link.request(method, path)
            return link.getresponse().status


if __name__ == "__main__":
    print(weed())
