"""Tries the controller's own requests on real pods and jobs, as server-side dry runs."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from controller.check.findings import Finding
from controller.kube import requests
from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.errors import ApiError, BudgetRefusal, Conflict, NotFound, Refused
from controller.kube.resources import PODS, Resource
from controller.plan.plan import Plan
from policies.base.words import counted
from policies.decision.decide import untouchable
from policies.decision.targets import TARGETS
from policies.records.jobs import AnyJob
from policies.records.marks import Mark, Markable
from policies.records.pod import Pod
from policies.spec.needs import Severity
from policies.spec.policy import Rule
from policies.spec.rule_kind import Pods
from policies.spec.scope import outside_own_scope
from policies.spec.verdict import Action, Together, Verdict
from policies.spec.writes import FAIL_JOB, FORCE_DELETE, MARK, SET_FAILED, Write

# Admission differs mostly by namespace, so each rule tries one pod in each, up to this many.
_MOST_NAMESPACES = 50
_AT_ONCE = 8


class _Trial(NamedTuple):
    rule: Rule
    write: Write
    record: Markable
    claimed: bool  # False for a stand-in, where the rule would remove nothing just now
    together: Together | None


def _verb(write: Write) -> str:
    return "label" if write is MARK else write.name


def _noun(rule: Rule) -> str:
    return "pod" if TARGETS[Pod].source in rule.body.traits.takes else "job"


def _stands_in(record: Markable, rule: Rule, plan: Plan) -> bool:
    """Only a pod that the rule claims is tried for a write to its Job."""
    traits = rule.body.traits
    alike = not isinstance(record, Pod) or record.finished != (Pods.LIVE in traits.removes)
    outside = record.terminating or untouchable(record, plan.policy) or outside_own_scope(rule, record)
    return alike and not outside and traits.removal is not FAIL_JOB


def _trials(rule: Rule, plan: Plan) -> Iterator[_Trial]:
    traits = rule.body.traits
    taken = [
        (record, verdict)
        for record, verdict in (*plan.pods, *plan.jobs)
        if isinstance(record, Markable) and TARGETS[type(record)].source in traits.takes
    ]
    claimed = {
        (record.namespace, type(record)): (record, verdict.together)
        for record, verdict in taken
        if verdict.rule == rule.name
        and verdict.removal_time
        and (verdict.together or traits.removal is not FAIL_JOB)
    }
    stand_ins = ((record, None) for record, _ in taken if _stands_in(record, rule, plan))
    writes = (MARK, SET_FAILED if traits.removal is FORCE_DELETE else None, traits.removal)
    for record, together in islice(claimed.values(), _MOST_NAMESPACES) if claimed else islice(stand_ins, 1):
        for write in filter(None, writes):
            yield _Trial(rule, write, record, bool(claimed), together)


async def _try(client: Client, resource: Resource, trial: _Trial, name: str) -> tuple[Severity, str] | None:
    """The outcome and what to say of it; None if the object changed meanwhile."""
    rule, write, record, claimed, together = trial
    now = float(int(time.time()))
    mark = Mark(name, rule.name, now, now)
    verdict = Verdict(Action.KEEP, "", write=write, mark=mark, together=together)
    request = requests.for_verdict(resource, record, verdict, name)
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
    if write is MARK and record.with_metadata(reply).mark != mark:
        return Severity.NOTE, "admission changes the label. Waits are then kept in memory"
    return Severity.OK, ""


async def try_admission(client: Client, plan: Plan, name: str) -> list[Finding]:
    rules = [rule for rule in plan.policy.rules if rule.acts]
    trials = [trial for rule in rules for trial in _trials(rule, plan)]
    room, discovery = asyncio.Semaphore(_AT_ONCE), Discovery(client)

    async def attempt(trial: _Trial) -> tuple[Severity, str] | None:
        async with room:
            job = trial.record
            resource = await discovery.resolve(*job.kind) if isinstance(job, AnyJob) else PODS
            return await _try(client, resource, trial, name) if resource else None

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
                    f"rule {trial.rule.name} cannot {_verb(trial.write)} {plan.name_of(trial.record)}: "
                    + outcome[1],
                )
            )
    findings += (
        Finding(Severity.OK, f"rule {rule} can {_verb(write)}, as tried in {counted(count, 'namespace')}")
        for (rule, write), count in passed.items()
    )
    return findings + [
        Finding(Severity.NOTE, f"rule {rule.name} has no {_noun(rule)} to try")
        for rule in rules
        if rule.name not in tried
    ]
