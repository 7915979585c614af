"""Every permission that a controller may come to need, and what it loses without each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from controller.runtime.settings import ConfigMapName
from controller.upkeep.findings import Level
from policies.file.schema import Conditions, DoneWhen, Policy, Rule
from policies.gangs.kinds import ADAPTERS
from policies.gangs.record import RECORDS
from policies.owners.builtin import BUILT_IN
from policies.protections import PROTECTED_KINDS, protections_of
from policies.records import core
from policies.records.base import Kind
from policies.records.kubeflow import REPLICA_SERVICES, TRAINING_JOBS
from policies.records.pod import POD
from policies.records.workflow import WORKFLOW
from policies.scope import covers_owners

_FOLLOW = ("list", "watch")
_OWNER = ("get", *_FOLLOW)  # an owner is also read singly: to confirm it, or to learn that it is gone


class Install(NamedTuple):
    policy: Policy
    config_map: ConfigMapName | None
    namespaces: Sequence[str]
    state_namespace: str
    name: str
    writes: bool
    leader_elect: bool


class Need(NamedTuple):
    kind: Kind
    verbs: Sequence[str]
    level: Level  # of going without
    loss: str
    namespace: str | None = None  # None: wherever the pods are
    name: str = ""


def _admits(rule: Rule, kind: Kind) -> bool:
    return not rule.owner_kinds or covers_owners(rule.owner_kinds, [kind])


def _owners(rule: Rule, policy: Policy) -> Iterator[Kind]:
    """The kinds of owner that a rule reads."""
    protections = protections_of(rule)
    general = not (rule.argo or rule.kubeflow)
    asks_if_done = general and (rule.finished or rule.gang or "activeOwner" in protections)
    if not rule.kubeflow:
        yield WORKFLOW
    if rule.kubeflow or asks_if_done:
        yield from TRAINING_JOBS
    if asks_if_done:
        entries = {
            Kind(entry.group, entry.kind): entry
            for entry in (*BUILT_IN, *reversed(policy.owners))
            if entry.kind
        }
        yield from (
            kind for kind, entry in entries.items() if isinstance(entry.done_when, DoneWhen) and kind != POD
        )
    ranks = rule.finished and (rule.finished.keep_last, rule.finished.keep_at_most) != (None, None)
    if ranks or (general and "activeOwner" in protections):
        yield core.JOB
    if rule.live:  # to pace evictions
        spared = {PROTECTED_KINDS.get(name) for name in protections}
        yield from (kind for kind in core.WORKLOADS if kind.name not in spared)


def _scaled_owners(policy: Policy) -> Iterator[Kind]:
    """The kinds of owner that a gang of no operator may ask for its replicas, beyond those of `_owners`."""
    yield from core.WORKLOADS
    yield from (
        kind for entry in policy.owners if entry.kind and (kind := Kind(entry.group, entry.kind)) != POD
    )


def _surroundings(rule: Rule) -> Iterator[Kind]:
    protections, body = protections_of(rule), rule.body
    reads = {
        core.NAMESPACES: rule.namespace_selector,
        core.NODES: rule.node_selector or (isinstance(body, Conditions) and body.node_ready is not None),
        core.BUDGETS: "withoutPDB" in protections,
        core.VOLUME_CLAIMS: "pvc" in protections and rule.storage_classes,
        core.PRIORITY_CLASSES: isinstance(rule.priority_threshold, str),
    }
    return (source.kind for source, asked in reads.items() if asked)


def _of_rule(rule: Rule, install: Install) -> Iterator[Need]:
    writes = install.writes and not rule.dry_run
    for kind in _surroundings(rule):
        yield Need(kind, _FOLLOW, Level.HOLDS, f"rule {rule.name} holds the pods that it cannot judge")
    if rule.keep:
        return
    for kind in _owners(rule, install.policy):
        if _admits(rule, kind):
            yield Need(kind, _OWNER, Level.HOLDS, f"pods that a {kind.name} owns are held")
    if rule.kubeflow and not rule.dry_run:
        verbs = (*_FOLLOW, *["delete"] * writes)
        yield Need(REPLICA_SERVICES.kind, verbs, Level.HOLDS, "training jobs' Services stay")
    if rule.gang:
        for gang_kind in rule.gang.kinds:
            for source in ADAPTERS[gang_kind].sources:
                yield Need(source.kind, _OWNER, Level.HOLDS, f"no {gang_kind} gang is terminated")
        if not {"volcano", "coscheduling", "label"}.isdisjoint(rule.gang.kinds):
            for kind in _scaled_owners(install.policy):
                if _admits(rule, kind):
                    yield Need(
                        kind, _OWNER, Level.HOLDS, f"a gang that lacks pods of a {kind.name} is only reported"
                    )
        verbs = (*_FOLLOW, *("create", "update", "delete") * writes)
        yield Need(RECORDS.kind, verbs, Level.HOLDS, "no gang is terminated", install.state_namespace)


def needs(install: Install) -> Iterator[Need]:
    """All but those on pods, which `run` itself asks for."""
    if where := install.config_map:
        yield Need(Kind("", "ConfigMap"), _OWNER, Level.FAILS, "the policy cannot be read", *where)
    if install.leader_elect:
        lease, loss = Kind("coordination.k8s.io", "Lease"), "no replica can lead"
        yield Need(lease, ("create",), Level.FAILS, loss, install.state_namespace)
        yield Need(lease, ("get", "update"), Level.FAILS, loss, install.state_namespace, install.name)
    for rule in install.policy.rules:
        yield from _of_rule(rule, install)
    if install.writes:
        yield Need(Kind("", "Event"), ("create",), Level.NOTE, "tenants see no Events of what was removed")
