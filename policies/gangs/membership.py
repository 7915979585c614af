"""Which gang a pod is in, and which rule a gang is under."""

from collections.abc import Callable, Iterator
from functools import cache

from policies.gangs.kinds import ADAPTERS
from policies.gangs.settings import GangSettings, settings_of
from policies.gangs.shape import GangKey
from policies.records.base import Record
from policies.records.pod import PODS, Pod
from policies.spec.policy import Policy, Rule
from policies.spec.scope import covers_namespace, outside_own_scope, outside_surroundings
from policies.store.cluster import Cluster
from policies.store.mark_memory import REAL
from policies.store.view import View


def _by_marker(pod: Record) -> GangKey | None:
    if isinstance(pod, Pod):
        for kind, adapter in ADAPTERS.items():
            if claim := adapter.claim(pod):
                return GangKey(kind, pod.namespace, *claim)
    return None


@cache
def _by_label(label: str) -> Callable[[Record], GangKey | None]:
    def index(pod: Record) -> GangKey | None:
        value = pod.labels.get(label) if isinstance(pod, Pod) else None
        return GangKey("label", pod.namespace, value, label) if value else None

    return index


def gang_of(pod: Pod, body: GangSettings) -> GangKey | None:
    if (key := _by_marker(pod)) and key.kind in body.kinds:
        return key
    return _by_label(body.label)(pod) if body.label and "label" in body.kinds else None


def slot_of(rule: Rule) -> str:
    return rule.name if rule.dry_run else REAL


def _reaches(rule: Rule, policy: Policy, namespace: str) -> bool:
    return covers_namespace(policy.namespaces, namespace) and covers_namespace(rule.namespaces, namespace)


def keys_of(pod: Record, policy: Policy) -> Iterator[GangKey]:
    """The gangs that this pod calls for following."""
    if isinstance(pod, Pod):
        for rule in policy.rules:
            body = settings_of(rule)
            if body and (key := gang_of(pod, body)) and _reaches(rule, policy, pod.namespace):
                yield key._replace(slot=slot_of(rule))


def has_pods(key: GangKey, cluster: Cluster) -> bool:
    index = _by_label(key.part) if key.kind == "label" else _by_marker
    return bool(cluster.pods.keys_in(index, key._replace(slot=REAL)))


def members(key: GangKey, body: GangSettings, view: View) -> list[Pod]:
    key = key._replace(slot=REAL)
    if key.kind != "label":
        return list(view.related(PODS, _by_marker, key))
    return [pod for pod in view.related(PODS, _by_label(key.part), key) if gang_of(pod, body) == key]


def _able(key: GangKey, view: View, policy: Policy) -> Iterator[tuple[Rule, list[Pod]]]:
    """Each rule that could have the gang, with the members as that rule sees them."""
    for rule in policy.rules:
        body = settings_of(rule)
        if not body or slot_of(rule) != key.slot or not _reaches(rule, policy, key.namespace):
            continue
        if key.kind not in body.kinds or (key.kind == "label" and key.part != body.label):
            continue
        yield rule, members(key, body, view)


def governing(key: GangKey, view: View, policy: Policy) -> list[Rule]:
    """The first rule with a member in its scope or, while there is no member to tell by, all that could."""
    possible = []
    for rule, pods in _able(key, view, policy):
        if not pods:
            possible.append(rule)
        for pod in pods:
            if not (
                outside_own_scope(rule, pod) or outside_surroundings(rule, pod.namespace, pod.node, view)
            ):
                return [rule]
    return possible


def awaiting_nodes(key: GangKey, view: View, policy: Policy) -> list[Rule]:
    """The rules whose `nodeSelector` may yet match a member, once that is scheduled."""
    return [
        rule
        for rule, pods in _able(key, view, policy)
        if rule.node_selector and any(not (pod.node or outside_own_scope(rule, pod)) for pod in pods)
    ]
