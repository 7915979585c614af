"""The words that `states` takes: phases, and the reasons that the kubelet and container runtimes give."""

from typing import Literal, get_args

from policies.base.text import near_miss

Phase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
PHASES: tuple[str, ...] = get_args(Phase)

_WAITING = """
    ContainerCreating PodInitializing CrashLoopBackOff RunContainerError CreateContainerError
    CreateContainerConfigError PreCreateHookError PreStartHookError PostStartHookError ImagePullBackOff
    ErrImagePull ErrImageNeverPull ImageInspectError InvalidImageName RegistryUnavailable
    SignatureValidationFailed
"""
_TERMINATED = "Completed Error OOMKilled ContainerCannotRun StartError ContainerStatusUnknown"
_STOPPED = "Evicted Preempting DeadlineExceeded NodeLost Shutdown NodeShutdown Terminated"
_NOT_ADMITTED = """
    NodeAffinity NodeName NodePorts TaintToleration OutOfcpu OutOfmemory OutOfephemeral-storage OutOfpods
    UnexpectedAdmissionError TopologyAffinityError SMTAlignmentError SysctlForbidden AppArmor InvalidNodeInfo
    PodOSNotSupported PodOSSelectorNodeLabelDoesNotMatch InitContainerRestartPolicyForbidden
    SupplementalGroupsPolicyNotSupported VolumeAttachmentLimitExceeded
"""

WAITING = tuple(_WAITING.split())
STATES = (*PHASES, *f"{_WAITING} {_TERMINATED} {_STOPPED} {_NOT_ADMITTED}".split())

# What kubectl's STATUS column shows, though no pod has it as a phase or reason.
NOT_STATES = {
    "Terminating": "a pod that is being deleted is never deleted again",
    "Unschedulable": "use `conditions: [{type: PodScheduled, reason: Unschedulable}]`",
    "SchedulingGated": "a pod behind a scheduling gate is never evicted",
    "NotReady": 'use `conditions: [{type: Ready, status: "False"}]`',
}
_OF_CONTAINERS = ("ExitCode", "Signal")
# Of two words' likeness, from 0 to 1. Any text can be a reason, so only a slip of the finger counts.
_SLIP = 0.87


def status_advice(word: str) -> str | None:
    """What to write for a word of kubectl's STATUS column that is no state."""
    prefix, colon, rest = word.partition(":")
    if not colon or prefix not in ("Init", *_OF_CONTAINERS):
        return NOT_STATES.get(word)
    if prefix in _OF_CONTAINERS or rest.startswith(_OF_CONTAINERS):
        return "use `exitCodes`"
    return f"write `{rest if rest in STATES else 'PodInitializing'}`; init containers count too"


def mistaken_reason(word: str) -> str | None:
    """What to write instead, if no pod is likely to have this reason."""
    if word in STATES:
        # Unknown is also a reason that container runtimes give.
        return f"it is a phase: use `phases: [{word}]`" if word in PHASES and word != "Unknown" else None
    return status_advice(word) or near_miss(word, STATES[len(PHASES) :], _SLIP)
