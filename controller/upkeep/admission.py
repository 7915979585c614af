"""Tries the controller's own requests on real pods, as server-side dry runs."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from controller.kube.client import Client
from controller.kube.errors import ApiError, BudgetRefusal, Conflict, NotFound, Refused
from controller.kube.resources import PODS
from controller.reconcile import requests
from controller.survey.plan import Outlook, make_plan, removal_time
from controller.survey.snapshot import Snapshot
from controller.survey.words import counted
from controller.upkeep.findings import Finding, Level
from policies.decide import untouchable
from policies.file.schema import Policy, Rule
from policies.records.pod import Mark, Pod
from policies.scope import outside_own_scope
from policies.verdict import Write

# Admission differs mostly by namespace, so each rule tries one pod in each, up to this many.
_MOST_NAMESPACES = 50
_AT_ONCE = 8
_WORDS = {Write.MARK: "label", Write.DELETE: "delete", Write.EVICT: "evict"}


class _Trial(NamedTuple):
    rule: Rule
    write: Write
    pod: Pod
    claimed: bool  # False for a stand-in, where the rule would remove no pod just now


def _trials(rule: Rule, policy: Policy, outlooks: list[Outlook]) -> Iterator[_Trial]:
    pods = [(pod, verdict) for pod, verdict in outlooks if isinstance(pod, Pod) and not pod.terminating]
    claimed = {
        pod.namespace: pod for pod, verdict in pods if verdict.rule == rule.name and removal_time(verdict)
    }
    alike = (pod for pod, _ in pods if pod.finished != bool(rule.live or rule.gang))
    in_scope = (pod for pod in alike if not (untouchable(pod, policy) or outside_own_scope(rule, pod)))
    for pod in islice(claimed.values(), _MOST_NAMESPACES) if claimed else islice(in_scope, 1):
        for write in (Write.MARK, Write.EVICT if rule.live else Write.DELETE):
            yield _Trial(rule, write, pod, bool(claimed))


async def _try(client: Client, trial: _Trial, name: str) -> tuple[Level, str] | None:
    """The outcome and what to say of it; None if the pod changed meanwhile."""
    rule, write, pod, claimed = trial
    now = float(int(time.time()))
    mark = Mark(name, rule.name, now, now)
    if write is Write.MARK:
        request = requests.patch(pod, write, name, mark)
    else:
        request = (
            requests.eviction(pod, rule.live.grace_period) if rule.live else requests.deletion(PODS, pod)
        )
    method, path, body, content_type, accept = requests.as_dry_run(request)
    try:
        reply = await client.request(method, path, body=body, content_type=content_type, accept=accept)
    except (Conflict, NotFound):
        return None
    except BudgetRefusal as error:
        return Level.NOTE, f"a disruption budget holds it for now: {error}"
    except ApiError as error:
        if write is Write.MARK and isinstance(error, Refused):
            return Level.NOTE, f"{error}. Waits are then kept in memory, and begin again after a restart"
        return Level.HOLDS if claimed else Level.NOTE, str(error)
    if write is Write.MARK and pod.with_metadata(reply).mark != mark:
        return Level.NOTE, "admission changes the label. Waits are then kept in memory"
    return Level.OK, ""


async def try_admission(client: Client, snapshot: Snapshot, policy: Policy) -> list[Finding]:
    outlooks = (await make_plan(snapshot, policy, time.time())).pods
    rules = [rule for rule in policy.rules if not (rule.keep or rule.dry_run)]
    trials = [trial for rule in rules for trial in _trials(rule, policy, outlooks)]
    room = asyncio.Semaphore(_AT_ONCE)

    async def attempt(trial: _Trial) -> tuple[Level, str] | None:
        async with room:
            return await _try(client, trial, snapshot.cluster.name)

    passed, findings, tried = Counter[tuple[str, Write]](), [], set()
    for trial, outcome in zip(trials, await asyncio.gather(*map(attempt, trials)), strict=True):
        if outcome is None:
            continue
        tried.add(trial.rule.name)
        if outcome[0] is Level.OK:
            passed[trial.rule.name, trial.write] += 1
        else:
            findings.append(
                Finding(
                    outcome[0],
                    f"rule {trial.rule.name} cannot {_WORDS[trial.write]} {trial.pod.key}: {outcome[1]}",
                )
            )
    findings += (
        Finding(Level.OK, f"rule {rule} can {_WORDS[write]}, as tried in {counted(count, 'namespace')}")
        for (rule, write), count in passed.items()
    )
    return findings + [
        Finding(Level.NOTE, f"rule {rule.name} has no pod to try") for rule in rules if rule.name not in tried
    ]
