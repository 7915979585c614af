"""`podsweep unmark`."""

import click

from controller.cli import options
from controller.cli.progress import progress_bar
from controller.settings import Failure
from controller.terminal import Column, Screen
from policies.base.names import MARKED
from policies.base.words import counted

_EXAMPLES = """\b
Examples:
  podsweep unmark --dry-run
  podsweep unmark --name team-a --state-namespace podsweep"""


@click.command(epilog=_EXAMPLES)
@click.option("--dry-run", is_flag=True, help="List what would be taken away.")
@options.namespaces
@options.qps
@options.identity
@options.connection
def unmark(
    dry_run: bool,
    namespaces: tuple[str, ...],
    qps: float,
    name: str,
    state_namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Take podsweep's labels and records out of the cluster.

    Only those of this --name go. No pod is removed, and podsweep.io/keep and podsweep.io/ttl stay. Stop the
    controller first, or it labels again.
    """
    from controller.cli.inputs import Inputs, with_inputs
    from controller.unmark import Unmarker

    async def clear(inputs: Inputs) -> None:
        client, screen = await inputs.client(), Screen()
        unmarker, state = Unmarker(client, name, namespaces, qps), state_namespace or client.namespace
        pods, jobs = await unmarker.marked_pods(), await unmarker.marked_jobs()
        records = await unmarker.gang_records(state)
        stored = [] if records is None else await unmarker.state_records(state)
        unmarked, of_jobs, deleted = len(pods), sum(map(len, jobs.values())), len(records or ())
        if dry_run:
            screen.table(
                [Column(), Column()],
                [("pod", pod.key) for pod in pods]
                + [(kind.lower(), job.key) for kind, each in jobs.items() for job in each]
                + [("configmap", r.key) for r in (*(records or ()), *stored)],
                0,
            )
        else:
            with progress_bar() as progress:
                unmarked = await unmarker.unmark(pods, progress)
                of_jobs = await unmarker.unmark_jobs(jobs, progress)
                deleted = await unmarker.delete(records or [], progress)
                await unmarker.delete(stored, progress)
        took, deleted_verb = ("Would take", "Would delete") if dry_run else ("Took", "Deleted")
        and_jobs = f" and {counted(of_jobs, 'job')}" if of_jobs else ""
        screen.text(f"{took} {MARKED}={name} off {counted(unmarked, 'pod')}{and_jobs}.")
        if unmarker.unseen:
            screen.text(f"Not looked for, with no permission to list them: {', '.join(unmarker.unseen)}.")
        if records is None:
            screen.text(
                f"Gang records were not looked for: no permission to list ConfigMaps in namespace {state}."
            )
        elif not records and not state_namespace:
            screen.text(f"There are no gang records in namespace {state}; see --state-namespace.")
        else:
            screen.text(f"{deleted_verb} {counted(deleted, 'gang record')} in namespace {state}.")
        if stored:
            screen.text(f"{deleted_verb} the state record {stored[0].key}.")
        Screen(errors=True).text(
            "Warning: a controller that still runs under this name labels again, with new clocks.", "yellow"
        )
        if problems := unmarker.problems:
            raise Failure(f"{counted(len(problems), 'write')} failed, such as {problems[0]}")

    with_inputs(kubeconfig, context, clear)
