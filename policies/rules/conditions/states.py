"""The words that `states` takes: phases, and the reasons that the kubelet and container runtimes give."""

from typing import Literal, get_args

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

STATES = (*PHASES, *f"{_WAITING} {_TERMINATED} {_STOPPED} {_NOT_ADMITTED}".split())

# What kubectl's STATUS column shows, though no pod has it as a phase or reason.
NOT_STATES = {
    "Terminating": "a pod that is being deleted is never deleted again",
    "Unschedulable": "use `conditions: [{type: PodScheduled, reason: Unschedulable}]`",
    "SchedulingGated": "a pod behind a scheduling gate is never evicted",
    "NotReady": 'use `conditions: [{type: Ready, status: "False"}]`',
}
