"""What a pod's container statuses say: each container's state, and whether they show when the pod ended."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import msgspec

from policies.base.times import Timestamp, seconds
from policies.records.base import Wire, share

CRASH_LOOP = "CrashLoopBackOff"
# A container that ran this long was not in a crash loop: the kubelet resets its own backoff then.
STEADY_RUN = 600.0


class Role(IntEnum):
    MAIN = 0
    INIT = 1
    EPHEMERAL = 2


class Container(NamedTuple):
    """A crash loop has both CrashLoopBackOff and its last termination, whichever the kubelet shows now."""

    role: Role
    reasons: tuple[str, ...]
    exit_code: int | None  # None unless it is terminated or in a crash loop
    restarts: int


class Containers(NamedTuple):
    states: tuple[Container, ...]
    last_end: float  # the latest end of any container; 0 if there is none
    end_of_work: float  # when the containers' ends ended the pod; 0 if they do not show that
    steady_until: float  # the latest end of a run of STEADY_RUN or more; 0 if there is none


_ABSENT = msgspec.Raw()


class _Waiting(Wire):
    reason: str | None = None


class _Terminated(_Waiting):
    exit_code: int = 0
    message: str | None = None
    started_at: Timestamp | None = None
    finished_at: Timestamp | None = None

    def steady_until(self) -> float:
        start, stop = seconds(self.started_at), seconds(self.finished_at)
        return stop if start and stop and stop - start >= STEADY_RUN else 0.0


class _State(Wire):
    waiting: _Waiting | None = None
    terminated: _Terminated | None = None


class _Status(Wire):
    name: str = ""
    state: _State | None = None
    last_state: _State | None = None
    restart_count: int = 0


class _ContainerSpec(Wire):
    name: str = ""
    image: str = ""
    restart_policy: str | None = None
    restart_policy_rules: msgspec.Raw = _ABSENT


_NO_SPEC = _ContainerSpec()


class ContainerSpecs(Wire, dict=True, gc=True):
    restart_policy: str | None = None
    containers: list[_ContainerSpec] | None = None
    init_containers: list[_ContainerSpec] | None = None

    @cached_property
    def _by_name(self) -> dict[str, _ContainerSpec]:
        return {each.name: each for each in (*(self.init_containers or ()), *(self.containers or ()))}

    def is_sidecar(self, name: str) -> bool:
        """Asked of init containers only."""
        return self._by_name.get(name, _NO_SPEC).restart_policy == "Always"

    def restarts(self, name: str, role: Role, exit_code: int) -> bool:
        """Whether the kubelet is sure to start this container again."""
        own = self._by_name.get(name, _NO_SPEC)
        if role is Role.EPHEMERAL or len(own.restart_policy_rules):
            return False
        policy = own.restart_policy or self.restart_policy or "Always"
        if policy == "Always" and (role is Role.MAIN or own.restart_policy):
            return True
        return policy != "Never" and exit_code != 0


class ContainerStatuses(Wire):
    container_statuses: list[_Status] | None = None
    init_container_statuses: list[_Status] | None = None
    ephemeral_container_statuses: list[_Status] | None = None


_NO_STATE = _State()


def read_containers(statuses: ContainerStatuses, specs: ContainerSpecs, *, finished: bool) -> Containers:
    states, last_end, steady = [], 0.0, 0.0
    main_ends: list[float] = []  # one for each main container that is terminated
    init_failed = 0.0
    mains = statuses.container_statuses or ()
    for role, listed in (
        (Role.MAIN, mains),
        (Role.INIT, statuses.init_container_statuses),
        (Role.EPHEMERAL, statuses.ephemeral_container_statuses),
    ):
        for status in listed or ():
            state, restarts = status.state or _NO_STATE, status.restart_count
            end, previous = state.terminated, (status.last_state or _NO_STATE).terminated
            reason = (state.waiting and state.waiting.reason) or ""
            if previous and restarts:
                steady = max(steady, previous.steady_until())
            if end is None:
                end = previous if reason == CRASH_LOOP else None
            else:
                stopped, sidecar = (
                    seconds(end.finished_at) or 0.0,
                    role is Role.INIT and specs.is_sidecar(status.name),
                )
                last_end = max(last_end, stopped)
                if role is Role.MAIN:
                    main_ends.append(stopped)
                elif role is Role.INIT and end.exit_code and not sidecar:
                    init_failed = stopped
                if sidecar and (finished or 0 < len(main_ends) == len(mains)):
                    end = None  # the kubelet stopped it, so its exit says nothing of the pod's work
                elif not finished and specs.restarts(status.name, role, end.exit_code):
                    # From Kubernetes 1.35 a container stays terminated for part of its backoff.
                    steady = max(steady, ran_steadily := end.steady_until())
                    reason = CRASH_LOOP if restarts and not ran_steadily else ""
            reasons = tuple(filter(None, (reason, end.reason if end else None)))
            states.append(Container(role, reasons, end.exit_code if end else None, restarts))
    all_ended = len(main_ends) == len(mains) and all(main_ends)
    end_of_work = max(main_ends) if mains and all_ended else init_failed
    return Containers(share(tuple(states)), last_end, end_of_work, steady)
