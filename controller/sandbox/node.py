"""A stand-in node on loopback. It runs nothing, but serves logs as a kubelet does."""

import ssl
import threading
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self
from urllib.parse import parse_qs, urlsplit

from controller.sandbox.certificates import KeyPair
from controller.sandbox.plane import Manifest


class LogRequest(NamedTuple):
    namespace: str
    pod: str
    container: str
    previous: bool
    last_line: bool  # only that is asked for


# The status and the pieces of the body. A piece that raises OSError cuts the connection.
Answer = Callable[[LogRequest], tuple[int, Iterable[bytes]]]


def served(log: bytes, request: LogRequest) -> tuple[int, Iterable[bytes]]:
    return 200, [log[log.rfind(b"\n", 0, -1) + 1 :] if request.last_line else log]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Server"

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query, (namespace, pod, container) = parse_qs(url.query), url.path.split("/")[2:]
        request = LogRequest(namespace, pod, container, "previous" in query, "tailLines" in query)
        status, pieces = self.server.answer(request)
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    answer: Answer

    def handle_error(self, *_: object) -> None:
        """The API server hangs up whenever its own client does."""


class LogServer:
    """Serves inside a `with` block."""

    def __init__(self, identity: KeyPair, answer: Answer) -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*identity)
        self._server = server = _Server(("127.0.0.1", 0), _Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.answer = answer

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], name="node", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def node(self, name: str) -> Manifest:
        """A Node whose logs the API server fetches from here."""
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
