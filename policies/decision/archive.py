"""The gate "stored": a pod of a rule that archives goes only once the archive has acknowledged it."""

from collections.abc import Iterable
from typing import Any

from policies.base.causes import Cause
from policies.records.base import Kind
from policies.records.pod import POD, Pod
from policies.spec.needs import Need, Severity
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Hold, Verdict
from policies.store.topics import Archived

_FIRST = "it is archived first"


def archives(rule: Rule, policy: Policy) -> bool:
    return rule.name in policy.archiving


def archive_needs(rule: Rule) -> Iterable[Need]:
    loss = f"rule {rule.name} holds its pods, as it cannot archive them"
    yield Need(POD, ("get",), loss, to_remove=True)
    yield Need(POD, ("get",), loss, subresource="log", to_remove=True)
    yield Need(Kind("", "Event"), ("list",), "the archive has no Events", Severity.NOTE, to_remove=True)


def stored(case: Case[Any], _due: float) -> Hold | None:
    pod, receipts = case.record, case.view.cluster.receipts
    if not isinstance(pod, Pod) or receipts.waived or case.rule.body.archived(case):
        return None
    case.view.reads.append(Archived(pod.uid))
    if receipts.of(pod):
        return None
    problem = receipts.problems.get(pod.uid)
    return Hold(Cause.ARCHIVE, f"{_FIRST}: {problem}" if problem else _FIRST)


def rules_reason(verdict: Verdict) -> str:
    """Without what this gate has added."""
    return verdict.reason.partition(f"; {_FIRST}")[0]
