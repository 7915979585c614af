"""Asks the server whether these credentials have what an install needs."""

import asyncio
from collections import defaultdict

from controller.check.findings import Finding
from controller.install.permissions import Install, Permission, kinds_needed, missing, permissions
from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.plan.brakes import BrakeStatus
from policies.decision.needs import job_sources
from policies.records.base import Kind
from policies.spec.needs import Severity
from policies.spec.policy import Policy


async def review(client: Client, install: Install) -> list[Finding]:
    kinds, discovery = kinds_needed(install), Discovery(client)
    served = dict(
        zip(kinds, await asyncio.gather(*(discovery.resolve(*kind) for kind in kinds)), strict=True)
    )
    wanted = permissions(install, served.get)
    lacking = set(await missing(client, wanted))
    # By what they are about, and for those that are missing, by what that costs.
    verbs: dict[tuple[Permission, Severity, str], list[str]] = defaultdict(list)
    for permission, need in wanted.items():
        cost = (need.severity, need.loss) if permission in lacking else (Severity.OK, "")
        verbs[permission._replace(verb=""), *cost].append(permission.verb)
    findings = [
        Finding(
            severity, f"cannot {', '.join(asked)} {about}: {loss}" if loss else f"{', '.join(asked)} {about}"
        )
        for (about, severity, loss), asked in verbs.items()
    ]
    declared = {Kind(entry.group, entry.kind) for entry in install.policy.owners if entry.kind}
    findings += (
        Finding(Severity.NOTE, f"a `jobs` rule names {source.kind}, which the cluster does not serve")
        for source in job_sources(install.policy)
        if served[source.kind] is None
    )
    return findings + [
        Finding(Severity.NOTE, f"`owners` names {kind}, which the cluster does not serve")
        for kind in kinds
        if served[kind] is None and kind in declared
    ]


def brake_findings(policy: Policy, brakes: BrakeStatus) -> list[Finding]:
    findings = [Finding(Severity.HOLDS, text) for text in brakes.engaged]
    findings += (Finding(Severity.NOTE, text) for text in brakes.notes)
    for name, limit, holds in (
        ("outage", policy.brakes.outage, brakes.outage),
        ("widening", policy.brakes.widening, brakes.approval),
    ):
        if not holds:
            findings.append(
                Finding(Severity.OK, f"the {name} brake {'is off' if limit is None else 'holds nothing'}")
            )
    return findings
