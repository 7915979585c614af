"""A certificate authority for one control plane."""

import secrets
import subprocess
from pathlib import Path
from typing import NamedTuple

from controller.sandbox.binaries import find_or_install
from controller.settings import Failure

_CONFIG = """
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[leaf]
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = IP:127.0.0.1, DNS:localhost
authorityKeyIdentifier = keyid
"""


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


class Authority:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._program = find_or_install("openssl", ["openssl"])
        self.certificate = directory / "ca.crt"
        (directory / "openssl.cnf").write_text(_CONFIG)
        self.new_key("ca")
        self._openssl(
            "req -new -x509 -sha256 -days 30 -config openssl.cnf -extensions authority "
            "-key ca.key -out ca.crt -subj /CN=podsweep-sandbox"
        )

    def new_key(self, name: str) -> Path:
        self._openssl(f"ecparam -name prime256v1 -genkey -noout -out {name}.key")
        return self._directory / f"{name}.key"

    def issue(self, user: str) -> KeyPair:
        """A certificate that serves loopback, and that the API server takes for this user."""
        name = secrets.token_hex(8)
        key = self.new_key(name)
        self._openssl(f"req -new -config openssl.cnf -key {name}.key -out {name}.csr -subj", f"/CN={user}")
        self._openssl(
            f"x509 -req -sha256 -days 30 -in {name}.csr -CA ca.crt -CAkey ca.key -set_serial 0x{name} "
            f"-extfile openssl.cnf -extensions leaf -out {name}.crt"
        )
        return KeyPair(key.with_suffix(".crt"), key)

    def _openssl(self, words: str, *more: str) -> None:
        command = [str(self._program), *words.split(), *more]
        result = subprocess.run(command, cwd=self._directory, capture_output=True, text=True)
        if result.returncode:
            raise Failure(f"openssl failed: {result.stderr.strip()}")
