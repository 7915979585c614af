"""`podsweep explain`."""

from pathlib import Path

import click

from controller.cli import options, values
from controller.cli.progress import progress_bar
from controller.settings import ConfigMapName, Failure
from policies.base.text import printable

_EXAMPLES = """\b
Examples:
  podsweep explain -n shop web-5d9c7
  podsweep explain shop/web-5d9c7 --policy-configmap podsweep/policy
  podsweep explain pod/web-5d9c7 -f dump.json --at +2h"""


@click.command(epilog=_EXAMPLES)
@click.argument("pod", type=values.pod_name)
@options.namespace
@options.policy
@options.snapshot
@options.archive
@options.identity
@options.connection
def explain(
    pod: values.PodName,
    namespace: str | None,
    policy_file: Path | None,
    policy_configmap: ConfigMapName | None,
    dumps: tuple[str, ...],
    at: float,
    archive: str | None,
    name: str,
    state_namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Say why one pod stays or goes.

    POD is NAME, NAMESPACE/NAME or pod/NAME; a job is job/NAME, workflow/NAME and so on. Without a policy
    it uses the recommended one, so give the controller's to learn what that will do.
    """
    source = options.policy_source(policy_file, policy_configmap)
    options.read_once(policy_file, *dumps)

    from controller.cli.explain_job import explain_job, source_named

    # `job/NAME` could also be a pod in a namespace called job, which is tried second.
    jobs = source_named(pod.namespace)
    if not jobs:
        namespace = options.namespace_of(pod, namespace)

    from controller.cli.inputs import Inputs, with_inputs
    from controller.cli.views import explanation as view
    from controller.plan import explanation
    from controller.plan.brakes import BrakeStatus
    from policies.store.cluster import Cluster

    async def tell(inputs: Inputs) -> None:
        chosen = await inputs.policy(source)
        cluster = Cluster(name, state_namespace)
        if jobs and await explain_job(inputs, jobs, namespace, pod.name, chosen, dumps, cluster, at):
            return
        if jobs and namespace not in (None, pod.namespace):
            raise Failure(f"there is no {jobs.kind.name} {pod.name} in namespace {namespace}")
        # A dump has no context to give a namespace, so all of it is searched.
        place = namespace or pod.namespace or (None if dumps else (await inputs.client()).namespace)
        with progress_bar() as progress:
            snapshot = await inputs.snapshot(
                dumps, [place] if place else [], Cluster(name, state_namespace), progress
            )
            brakes = await BrakeStatus(snapshot, chosen.policy, at).load()
            pods = list((await snapshot.pods()).values())
        found = [each for each in pods if each.name == pod.name]
        if len(found) > 1:
            places = ", ".join(sorted(each.namespace for each in found)[:10])
            raise click.UsageError(
                f"{len(found)} namespaces have that pod; choose with -n: {printable(places)}"
            )
        if found:
            brakes.heed_record()
            explained = await explanation.explain(snapshot, found[0], chosen.policy, at)
            view.print_explanation(explained, chosen, at, name, brakes)
            return
        if place and archive:
            from controller.cli.views.archived import print_archived

            if await print_archived(archive, place, pod.name):
                return
        if place and not dumps:
            from controller.cli.views.gone import print_traces

            await print_traces(await inputs.client(), place, pod.name)
        where = f" in namespace {place}" * bool(place) + f" in {snapshot.origin}" * bool(dumps)
        meant = " or ".join(each.key for each in explanation.near(pod.name, pods))
        raise Failure(
            printable(f"there is no pod {pod.name}{where}" + (meant and f"; did you mean {meant}?"))
        )

    with_inputs(kubeconfig, context, tell)
