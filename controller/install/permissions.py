"""The permissions that an install needs, for `run`, `check`, `podsweep rbac` and the chart."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import msgspec

from controller.kube.answers import parse
from controller.kube.client import Client
from controller.kube.resources import WELL_KNOWN, Resource, qualified, scope_of
from controller.settings import ConfigMapName
from policies.decision.needs import needs
from policies.formats.state import STATE_RECORDS, state_name
from policies.records.base import Kind
from policies.spec.needs import READ, Need, Severity
from policies.spec.policy import Policy


class Permission(NamedTuple):
    verb: str
    resource: str  # "pods", or "pods/eviction"
    group: str = ""
    namespace: str = ""  # empty for all
    name: str = ""

    def __str__(self) -> str:
        words = self.verb, qualified(self.resource, self.group), self.name, scope_of(self.namespace)
        return " ".join(filter(None, words))


class Install(NamedTuple):
    policy: Policy
    config_map: ConfigMapName | None
    namespaces: Sequence[str]
    state_namespace: str
    name: str
    writes: bool
    leader_elect: bool


def _placed_needs(install: Install) -> Iterator[tuple[Need, str | None, str]]:
    """Each with its namespace, or None for wherever the pods are, and its object's name if it has one."""
    for need in needs(install.policy, writes=install.writes):
        yield need, install.state_namespace if need.own_state else need.namespace, ""
    if where := install.config_map:
        yield Need(Kind("", "ConfigMap"), READ, "the policy cannot be read", Severity.FAILS), *where
        refusals = Need(Kind("", "Event"), ("create",), "a refused policy leaves no Event", Severity.NOTE)
        yield refusals, where.namespace, ""
    loss = "a restart forgets `limits` and the accepted policy"
    state = Need(STATE_RECORDS.kind, ("get", *["update"] * install.writes), loss, Severity.NOTE)
    yield state, install.state_namespace, state_name(install.name)
    if install.writes:
        yield state._replace(verbs=("create",)), install.state_namespace, ""
    if install.leader_elect:
        lease = Need(Kind("coordination.k8s.io", "Lease"), ("create",), "no replica can lead", Severity.FAILS)
        yield lease, install.state_namespace, ""
        yield lease._replace(verbs=("get", "update")), install.state_namespace, install.name


def kinds_needed(install: Install) -> list[Kind]:
    return list(dict.fromkeys(need.kind for need, _, _ in _placed_needs(install)))


def guessed(kind: Kind) -> Resource:
    """Without asking a server. It can be wrong only for a kind under `owners`."""
    return WELL_KNOWN.get((kind.group, kind.name)) or Resource(kind.group, "", kind.plural, kind.name, True)


def permissions(
    install: Install, resolve: Callable[[Kind], Resource | None] = guessed
) -> dict[Permission, Need]:
    """Each with its most severe need."""
    found: dict[Permission, Need] = {}
    for need, place, name in _placed_needs(install):
        if resource := resolve(need.kind):
            beside_pods = install.namespaces if resource.namespaced and install.namespaces else [""]
            path = f"{resource.plural}/{need.subresource}".removesuffix("/")
            for namespace, verb in product([place] if place else beside_pods, need.verbs):
                permission = Permission(verb, path, resource.group, namespace, name)
                if permission not in found or found[permission].severity < need.severity:
                    found[permission] = need
    return found


class _Status(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Status


async def _is_allowed(client: Client, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = permission._asdict() | {"resource": resource, "subresource": subresource}
    reply = await client.request(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        body={
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        },
    )
    return parse(reply, _Review).status.allowed


async def missing(client: Client, wanted: Iterable[Permission]) -> list[Permission]:
    asked = list(wanted)
    answers = await asyncio.gather(*(_is_allowed(client, permission) for permission in asked))
    return [permission for permission, allowed in zip(asked, answers, strict=True) if not allowed]
