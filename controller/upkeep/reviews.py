"""Asks the server whether these credentials have what an install needs."""

import asyncio
from collections import defaultdict

from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.runtime.permissions import Permission, missing, pod_permissions
from controller.upkeep.findings import Finding, Level
from controller.upkeep.needs import Install, needs
from policies.records.base import Kind

_Stake = tuple[Level, str]


async def _stakes(client: Client, install: Install) -> tuple[dict[Permission, _Stake], list[str]]:
    """Each permission with what depends on it, and the kinds that are needed by name but not installed."""
    on_pods = pod_permissions(install.policy, install.namespaces, writes=install.writes)
    stakes: dict[Permission, _Stake] = dict.fromkeys(on_pods, (Level.FAILS, "the controller does not start"))
    wanted, discovery = list(needs(install)), Discovery(client)
    kinds = list(dict.fromkeys(need.kind for need in wanted))
    served = dict(
        zip(kinds, await asyncio.gather(*(discovery.resolve(*kind) for kind in kinds)), strict=True)
    )
    for need in wanted:
        if resource := served[need.kind]:
            beside_pods = install.namespaces if resource.namespaced and install.namespaces else [""]
            for namespace in [need.namespace] if need.namespace else beside_pods:
                for verb in need.verbs:
                    permission = Permission(verb, resource.plural, resource.group, namespace, need.name)
                    stakes.setdefault(permission, (need.level, need.loss))
    declared = {Kind(entry.group, entry.kind) for entry in install.policy.owners if entry.kind}
    return stakes, [str(kind) for kind in kinds if served[kind] is None and kind in declared]


async def review(client: Client, install: Install) -> list[Finding]:
    stakes, absent = await _stakes(client, install)
    lacking = set(await missing(client, stakes))
    verbs: dict[tuple[Permission, _Stake | None], list[str]] = defaultdict(list)
    for permission, stake in stakes.items():
        verbs[permission._replace(verb=""), stake if permission in lacking else None].append(permission.verb)
    findings = [
        Finding(stake[0], f"cannot {', '.join(asked)} {target}: {stake[1]}")
        if stake
        else Finding(Level.OK, f"{', '.join(asked)} {target}")
        for (target, stake), asked in verbs.items()
    ]
    return findings + [
        Finding(Level.NOTE, f"`owners` names {kind}, which the cluster does not serve") for kind in absent
    ]
