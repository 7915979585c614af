"""Every kind of rule. One that is not listed here cannot be written in a policy."""

from typing import Any

from policies.rules import argo, finished, gang, jobs, keep, kubeflow, live, terminating
from policies.spec.rule_kind import RuleKind

_KINDS: list[type[RuleKind[Any]]] = [
    keep.Keep,
    finished.Finished,
    live.Live,
    argo.Argo,
    kubeflow.Kubeflow,
    gang.Gang,
    terminating.Terminating,
    jobs.Jobs,
]
RULE_KINDS = {kind.traits.key: kind for kind in _KINDS}
