"""The archive: its pace beside a bare loop, its memory with large logs, and how quickly it answers."""

import asyncio
import gzip
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import msgspec

from bench.measure import cpu_seconds, memory_mib, seconds_until, table
from bench.stage import NODES, ordinary_pod, pod_name, stage
from controller.archive.folder import Folder
from controller.archive.formats import VERSION, Entry, Log, PodRecord, stamp
from controller.archive.history import HistoryWriter
from controller.sandbox.node import LogServer, served
from tests.support.s3 import BUCKET, S3

POLICY = {"archive": True, "labelOverdue": False, "rules": [{"name": "all", "finished": {"after": 0}}]}
_COMMAND = [sys.executable, "-m", "controller.cli.main"]
_MEASURES = ["Pods a second", "Own CPU, ms a pod", "Server CPU, ms a pod", "Peak MiB"]
_PEER = Path(__file__).with_name("peers") / "bare_archive.py"


def _text(size):
    """Lines that pack to about a quarter, as ordinary logs do."""
    pick = random.Random(0)
    line = "2027-01-01T10:{:02}:{:02}Z level=info msg=served path=/api/items/{:x} request={:032x} ms={:03}\n"
    lines = (line.format(*map(pick.randrange, (60, 60, 1 << 16, 1 << 128, 999))) for _ in range(size // 100))
    return "".join(lines).encode()[: size - 1] + b"\n"


@contextmanager
def _nodes_that_log(text, times=1):
    def answer(request):
        return served(text, request) if request.last_line else (200, [text] * times)

    with stage() as on, LogServer(on.plane.serving, answer) as server:
        for number in range(NODES):
            node = server.node(f"node-{number}")
            on.admin.patch_status(node, node["status"])
        yield on


def _sweep(on, count, contender, url, env):
    """Pods a second from the first delete to the last, its own and the server's CPU, and peak memory."""
    namespace = on.namespace()
    on.fill(namespace, count, lambda number: ordinary_pod(number, namespace, phase="Failed"))
    before = on.server_cpu()
    if contender == "podsweep":
        process = on.podsweep.start(POLICY, "-n", namespace, "--qps", 0, "--archive", url, env=env).process
    else:
        access = {"SERVER": on.plane.url, "TOKEN": on.plane.token, "CA": str(on.plane.ca_file)}
        command = [sys.executable, _PEER, namespace, str(count), url]
        process = on.plane.spawn(command, env | access | {"PYTHONPATH": str(_PEER.parents[2])})
    with process:
        seconds_until(lambda: on.count(namespace) < count or not process.running)
        took = seconds_until(lambda: not (on.count(namespace) and process.running), every=0.1)
        assert process.running, process.output()
        own, server = cpu_seconds(process.pid), on.server_cpu() - before
        return count / took, own * 1000 / count, server * 1000 / count, memory_mib(process.pid)


def archiving(rounds):
    """Archives and deletes 2,000 pods with 64 kB logs, beside a bare loop with the same requests."""
    rows = []
    with _nodes_that_log(_text(64_000)) as on, S3() as s3:
        for name, url, env in (
            ("folder", str(on.plane.directory / "archive"), {}),
            ("S3", f"s3://{BUCKET}", s3.env),
        ):
            turns = [
                [_sweep(on, 2000, who, url, env) for who in ("bare loop", "podsweep")] for _ in range(rounds)
            ]
            bare, ours = (
                [*map(statistics.median, zip(*each, strict=True))] for each in zip(*turns, strict=True)
            )
            rows += ([name, "Bare loop", "", *bare], [name, "podsweep", f"{ours[0] / bare[0]:.0%}", *ours])
    table("2,000 pods with 64 kB logs", ["Store", "", "Share", *_MEASURES], rows)


def large(_rounds):
    """Archives and deletes 200 pods with 50 MB logs."""
    with _nodes_that_log(_text(1_000_000), 50) as on:
        result = _sweep(on, 200, "podsweep", str(on.plane.directory / "archive"), {})
    table("200 pods with 50 MB logs", _MEASURES, [result])


async def _fill(root, count):
    """Pods are written without a sync, for speed; their history as `run` writes it."""
    writer, log, now = HistoryWriter(Folder(str(root))), gzip.compress(b"a line\n"), time.time()
    for start in range(0, count, 100):
        namespace, entries = "ci", []
        for number in range(start, start + 100):
            name, uid, at = pod_name(number), str(uuid.uuid4()), stamp(now - count + number)
            logs, about = [Log("main", False, at, len(log))], (name, uid, "failed", "Failed, OOMKilled", at)
            (folder := root / namespace / name / uid).mkdir(parents=True)
            (folder / logs[0].file).write_bytes(log)
            record = PodRecord(VERSION, namespace, *about, True, True, logs, [], {})
            (folder / "record.json").write_bytes(msgspec.json.encode(record))
            entries += (Entry(*about, f"Job/run-{number // 10}", removed) for removed in (False, True))
        await writer.add(namespace, *entries)


def history(rounds):
    """`history` and `logs` with 100,000 pods in a folder, all of one namespace."""
    with tempfile.TemporaryDirectory() as root:
        asyncio.run(_fill(Path(root), 100_000))
        rows = []
        for words in ("history", "history -o json", "history --owner Job/run-7", f"logs {pod_name(500)}"):
            times = []
            for _ in range(rounds):
                began = time.monotonic()
                done = subprocess.run(
                    [*_COMMAND, *words.split(), "-n", "ci", "--archive", root], capture_output=True
                )
                times.append(time.monotonic() - began)
                assert done.returncode == 0, done.stderr
            rows.append([f"`{words}`", done.stdout.count(b"\n"), statistics.median(times)])
    table("100,000 pods in one namespace", ["Command", "Lines", "Seconds"], rows)
