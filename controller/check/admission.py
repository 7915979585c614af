"""Tries the controller's own requests on real pods, as server-side dry runs."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from controller.check.findings import Finding
from controller.kube import requests
from controller.kube.client import Client
from controller.kube.errors import ApiError, BudgetRefusal, Conflict, NotFound, Refused
from controller.kube.resources import PODS
from controller.plan.plan import Entry, Plan
from policies.base.words import counted
from policies.decision.decide import untouchable
from policies.records.marks import Mark
from policies.records.pod import Pod
from policies.spec.needs import Severity
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Pods
from policies.spec.scope import outside_own_scope
from policies.spec.verdict import Action, Verdict
from policies.spec.writes import MARK, Write

# Admission differs mostly by namespace, so each rule tries one pod in each, up to this many.
_MOST_NAMESPACES = 50
_AT_ONCE = 8


class _Trial(NamedTuple):
    rule: Rule
    write: Write
    pod: Pod
    claimed: bool  # False for a stand-in, where the rule would remove no pod just now


def _verb(write: Write) -> str:
    return "label" if write is MARK else write.name


def _trials(rule: Rule, policy: Policy, entries: list[Entry]) -> Iterator[_Trial]:
    pods = [(pod, verdict) for pod, verdict in entries if isinstance(pod, Pod) and not pod.terminating]
    claimed = {
        pod.namespace: pod for pod, verdict in pods if verdict.rule == rule.name and verdict.removal_time
    }
    alike = (pod for pod, _ in pods if pod.finished != (Pods.LIVE in rule.body.traits.removes))
    in_scope = (pod for pod in alike if not (untouchable(pod, policy) or outside_own_scope(rule, pod)))
    for pod in islice(claimed.values(), _MOST_NAMESPACES) if claimed else islice(in_scope, 1):
        for write in filter(None, (MARK, rule.body.traits.removal)):
            yield _Trial(rule, write, pod, bool(claimed))


async def _try(client: Client, trial: _Trial, name: str) -> tuple[Severity, str] | None:
    """The outcome and what to say of it; None if the pod changed meanwhile."""
    rule, write, pod, claimed = trial
    now = float(int(time.time()))
    mark = Mark(name, rule.name, now, now)
    request = requests.for_verdict(PODS, pod, Verdict(Action.KEEP, "", write=write, mark=mark), name)
    method, path, body, content_type, accept = requests.as_dry_run(request)
    try:
        reply = await client.request(method, path, body=body, content_type=content_type, accept=accept)
    except (Conflict, NotFound):
        return None
    except BudgetRefusal as error:
        return Severity.NOTE, f"a disruption budget holds it for now: {error}"
    except ApiError as error:
        if write is MARK and isinstance(error, Refused):
            return Severity.NOTE, f"{error}. Waits are then kept in memory, and begin again after a restart"
        return Severity.HOLDS if claimed else Severity.NOTE, str(error)
    if write is MARK and pod.with_metadata(reply).mark != mark:
        return Severity.NOTE, "admission changes the label. Waits are then kept in memory"
    return Severity.OK, ""


async def try_admission(client: Client, plan: Plan, name: str) -> list[Finding]:
    policy, entries = plan.policy, plan.pods
    rules = [rule for rule in policy.rules if rule.acts]
    trials = [trial for rule in rules for trial in _trials(rule, policy, entries)]
    room = asyncio.Semaphore(_AT_ONCE)

    async def attempt(trial: _Trial) -> tuple[Severity, str] | None:
        async with room:
            return await _try(client, trial, name)

    passed, findings, tried = Counter[tuple[str, Write]](), [], set()
    for trial, outcome in zip(trials, await asyncio.gather(*map(attempt, trials)), strict=True):
        if outcome is None:
            continue
        tried.add(trial.rule.name)
        if outcome[0] is Severity.OK:
            passed[trial.rule.name, trial.write] += 1
        else:
            findings.append(
                Finding(
                    outcome[0],
                    f"rule {trial.rule.name} cannot {_verb(trial.write)} {trial.pod.key}: {outcome[1]}",
                )
            )
    findings += (
        Finding(Severity.OK, f"rule {rule} can {_verb(write)}, as tried in {counted(count, 'namespace')}")
        for (rule, write), count in passed.items()
    )
    return findings + [
        Finding(Severity.NOTE, f"rule {rule.name} has no pod to try")
        for rule in rules
        if rule.name not in tried
    ]
