"""A stand-in kubelet: it runs nothing, but writes what a real one would."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from queue import Empty, SimpleQueue
from typing import NamedTuple, Self

import orjson

from controller.sandbox.node import LogRequest, LogServer, served
from policies.records.pod import FINISHED_PHASES
from tests.support.admin import Admin, ApiError
from tests.support.objects import Manifest, manifest, pod_status


class Step(NamedTuple):
    """A state that a pod enters `after` seconds from the step before."""

    phase: str = "Running"
    after: float = 0
    ready: bool | None = None
    waiting: str | None = None
    restarts: int = 0
    exit_code: int | None = None
    reason: str | None = None
    only: str | None = None  # the one container that fails; the others exit 0
    first: Callable[[], object] | None = None  # what the pod's programs do before it, such as API calls


READY = Step()
CRASH_LOOPING = Step(waiting="CrashLoopBackOff", restarts=5)
SUCCEEDED = Step("Succeeded")
FAILED = Step("Failed")


class Kubelet:
    """Works in the background inside a `with` block, and raises on leaving it if it failed.

    `script` is asked once for the steps of each bound, Pending pod. With `bind`, unscheduled pods go to
    that node. Terminating pods are always let go, though their finalizers stay.
    """

    def __init__(
        self,
        admin: Admin,
        namespace: str | None = None,
        *,
        script: Callable[[Manifest], Sequence[Step]] = lambda _: [READY],
        bind: str | None = None,
    ) -> None:
        self._admin = admin
        self._path = admin.collection("v1", "Pod", namespace)
        self._script = script
        self._bind = bind
        self._events: SimpleQueue[Manifest] = SimpleQueue()
        self._plans: dict[str, list[tuple[float, Step, Manifest]]] = {}  # by UID, soonest first
        self._started: set[str] = set()
        self._going: dict[str, tuple[float, Manifest]] = {}  # by UID, with when it should be gone
        self._stopping = threading.Event()
        self._socket: socket.socket | None = None
        self._failure: Exception | None = None
        self._threads = [
            threading.Thread(target=self._repeat, args=[task], name="kubelet", daemon=True)
            for task in (self._watch, self._work)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        if self._failure:
            raise self._failure

    def _repeat(self, task: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                task()
            except Exception as error:
                if _is_outage(error):
                    self._stopping.wait(0.2)
                elif not self._stopping.is_set():
                    self._failure = error
                    return

    def _watch(self) -> None:
        with closing(self._admin.connect(timeout=None)) as connection:
            # Version 0 begins with every pod. No version at all can time out on etcd 3.4.
            connection.request(
                "GET", f"{self._path}?watch=true&resourceVersion=0", headers=self._admin.headers
            )
            self._socket = connection.sock
            if self._stopping.is_set():
                return
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(f"watch {self._path}", response.status, response.read())
            for line in response:
                if line.endswith(b"\n"):
                    self._events.put(orjson.loads(line))

    def _work(self) -> None:
        with suppress(Empty):
            event = self._events.get(timeout=0.02)
            try:
                if event["type"] in ("ADDED", "MODIFIED"):
                    with _unless_overtaken():
                        self._observe(event["object"])
                elif event["type"] == "DELETED":
                    self._going.pop(event["object"]["metadata"]["uid"], None)
            except Exception:
                self._events.put(event)
                raise
        for uid, plan in list(self._plans.items()):
            while plan and plan[0][0] <= time.monotonic():
                with _unless_overtaken():
                    self._enter(*plan[0][1:])
                del plan[0]
            if not plan:
                del self._plans[uid]
        for uid, (overdue, pod) in list(self._going.items()):
            if overdue <= time.monotonic():
                with _unless_overtaken():
                    self._admin.delete(pod, grace=0, preconditions={"uid": uid})
                del self._going[uid]

    def _observe(self, pod: Manifest) -> None:
        metadata = pod["metadata"]
        uid = metadata["uid"]
        if "deletionTimestamp" in metadata:
            self._plans.pop(uid, None)
            if metadata.get("deletionGracePeriodSeconds"):
                # Controllers keep their finalizers until the pod has a final phase.
                if pod["status"]["phase"] not in FINISHED_PHASES:
                    self._enter(Step("Failed", exit_code=143), pod)
                self._admin.delete(pod, grace=0, preconditions={"uid": uid})
            elif not metadata.get("finalizers"):
                # The server deletes in two steps, and stops between them if the client dies.
                self._going[uid] = time.monotonic() + 2, pod
        elif not pod["spec"].get("nodeName"):
            if self._bind and not pod["spec"].get("schedulingGates"):
                binding = manifest("v1", "Binding", metadata["name"], target={"name": self._bind})
                binding["metadata"]["uid"] = uid
                self._admin.send("POST", f"{self._admin.path(pod)}/binding", binding)
        elif pod["status"]["phase"] == "Pending" and uid not in self._started:
            self._started.add(uid)
            due = time.monotonic()
            self._plans[uid] = [(due := due + step.after, step, pod) for step in self._script(pod)]

    def _enter(self, step: Step, pod: Manifest) -> None:
        if step.first:
            step.first()
        while True:
            try:
                return self._report(step, pod)
            except ApiError as error:
                if error.code != 409:
                    raise

    def _report(self, step: Step, pod: Manifest) -> None:
        current = self._admin.get(pod)
        if current["metadata"]["uid"] != pod["metadata"]["uid"]:
            return
        if current["status"]["phase"] in FINISHED_PHASES:
            return
        options = step._asdict()
        del options["after"], options["only"], options["first"]
        status = pod_status(containers=pod["spec"]["containers"], **options)
        for container in status["containerStatuses"]:
            if step.only not in (None, container["name"]):
                ended = container["state"]["terminated"] | {"exitCode": 0, "reason": "Completed"}
                container["state"] = {"terminated": ended}
        patch = {"metadata": {"resourceVersion": current["metadata"]["resourceVersion"]}, "status": status}
        self._admin.patch(f"{self._admin.path(pod)}/status", patch)


class Logs(LogServer):
    """The kubelet's other half, which serves logs.

    `of` has, by pod name, a log or a function that answers. Any other pod logs one line, its `default`.
    """

    def __init__(self, plane) -> None:
        super().__init__(plane.serving, self._answer)
        self.of: dict[str, bytes | Callable] = {}
        self.asked: list[LogRequest] = []
        self.released = threading.Event()

    def __exit__(self, *_: object) -> None:
        self.released.set()
        super().__exit__()

    @staticmethod
    def default(pod: str, container: str = "main", previous: bool = False) -> bytes:
        return f"{'an earlier' if previous else 'the last'} run of {pod}/{container}\n".encode()

    def hang(self, request: LogRequest):
        """An answer that comes only once `released` is set."""
        self.released.wait()
        return served(self.default(*request[1:4]), request)

    def _answer(self, request: LogRequest):
        self.asked.append(request)
        log = self.of.get(request.pod, self.default(*request[1:4]))
        return log(request) if callable(log) else served(log, request)


def _is_outage(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.code == 429 or error.code >= 500
    return isinstance(error, OSError | HTTPException)


@contextmanager
def _unless_overtaken() -> Iterator[None]:
    """Ignores a write to a pod that has meanwhile been removed, replaced or bound."""
    try:
        yield
    except ApiError as error:
        if error.code not in (404, 409) and "metadata.uid" not in str(error):
            raise
