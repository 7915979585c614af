"""`podsweep explain KIND/NAME`, for a job."""

from collections.abc import Sequence

import click

from controller.cli.inputs import Chosen, Inputs
from controller.cli.progress import progress_bar
from controller.cli.views.explanation import print_explanation
from controller.plan.brakes import BrakeStatus
from controller.plan.explanation import explain
from policies.records.base import Source
from policies.records.jobs import JOB_SOURCES, AnyJob
from policies.store.cluster import Cluster


def source_named(word: str | None) -> Source[AnyJob] | None:
    """By the kind's name or its plural."""
    return next((s for s in JOB_SOURCES.values() if word in (s.kind.name.lower(), s.kind.plural)), None)


async def explain_job(
    inputs: Inputs,
    source: Source[AnyJob],
    namespace: str | None,
    name: str,
    chosen: Chosen,
    dumps: Sequence[str],
    cluster: Cluster,
    at: float,
) -> bool:
    """False if there is no such job."""
    place = namespace or (None if dumps else (await inputs.client()).namespace)
    with progress_bar() as progress:
        snapshot = await inputs.snapshot(dumps, [place] if place else [], cluster, progress)
        brakes = await BrakeStatus(snapshot, chosen.policy, at).load()
        found = [job for job in (await snapshot.records(source)).values() if job.name == name]
        if len(found) != 1:
            if found:
                raise click.UsageError(f"{len(found)} namespaces have that job; choose with -n")
            return False
        await snapshot.pods()
    brakes.heed_record()
    print_explanation(await explain(snapshot, found[0], chosen.policy, at), chosen, at, cluster.name, brakes)
    return True
