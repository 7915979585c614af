"""`podsweep plan`."""

from pathlib import Path

import click

from controller.cli import options
from controller.cli.progress import progress_bar
from controller.settings import ConfigMapName

_EXAMPLES = """\b
Examples:
  podsweep plan
  podsweep plan --policy policy.yaml -n ci --at +24h
  podsweep plan --policy new.yaml --against old.yaml
  kubectl get pods,jobs -A -o json | podsweep plan -f - -o json"""


@click.command(epilog=_EXAMPLES)
@options.policy
@options.namespaces
@options.snapshot
@click.option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Show what differs from this older policy.",
)
@click.option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table", help="JSON has every pod."
)
@click.option("--all", "everything", is_flag=True, help="List every pod, also on a terminal.")
@options.identity
@options.connection
def plan(
    policy_file: Path | None,
    policy_configmap: ConfigMapName | None,
    namespaces: tuple[str, ...],
    dumps: tuple[str, ...],
    at: float,
    against: Path | None,
    output: str,
    everything: bool,
    name: str,
    state_namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show what would be removed, and when.

    It changes nothing. Without a policy it uses the recommended one, and without -n all namespaces.
    """
    source = options.policy_source(policy_file, policy_configmap)
    options.read_once(policy_file, against, *dumps)

    from controller.cli.inputs import Inputs, with_inputs
    from controller.cli.views.plan_json import print_json
    from controller.cli.views.plan_report import Report
    from controller.cli.views.plan_table import print_table
    from controller.plan.brakes import BrakeStatus
    from controller.plan.notes import notes
    from controller.plan.plan import make_plan
    from policies.decision.expressions import asked_by
    from policies.store.cluster import Cluster

    async def make_report(inputs: Inputs) -> Report:
        chosen = await inputs.policy(source)
        older = await inputs.policy(against) if against else None
        with progress_bar() as progress:
            snapshot = await inputs.snapshot(dumps, namespaces, Cluster(name, state_namespace), progress)
            brakes, old = await BrakeStatus(snapshot, chosen.policy, at).load(), None
            if older:
                snapshot.cluster.questions.add(asked_by(older.policy))
                new, old = (
                    await make_plan(snapshot, chosen.policy, at),
                    await make_plan(snapshot, older.policy, at),
                )
                brakes.compare(old, new)
            else:
                new = await brakes.plan()
        remarks = [*notes(new, snapshot.origin, brakes, paused=chosen.paused), *chosen.remarks()]
        return Report(chosen, new, older, old, str(snapshot.origin), namespaces, remarks, brakes)

    report = with_inputs(kubeconfig, context, make_report)
    if output == "json":
        print_json(report)
    else:
        print_table(report, everything=everything)
