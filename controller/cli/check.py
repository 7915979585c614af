"""`podsweep check`."""

import time
from pathlib import Path
from typing import Any

import click

from controller.cli import options
from controller.cli.progress import progress_bar
from controller.settings import ConfigMapName, Failure
from policies.base.words import counted

_EXAMPLES = """\b
Examples:
  podsweep check --policy policy.yaml
  podsweep check --policy-configmap podsweep/policy --leader-elect --dry-run"""


@click.command(epilog=_EXAMPLES)
@options.policy
@click.option("--dry-run", is_flag=True, help="Check for a controller that runs with --dry-run.")
@click.option("--leader-elect", is_flag=True, help="Check for one that runs with --leader-elect.")
@options.namespaces
@options.identity
@options.connection
def check(policy_file: Path | None, policy_configmap: ConfigMapName | None, **flags: Any) -> None:
    """Try the permissions and admission that a policy needs.

    Give it the credentials and flags that `run` will have. It asks for access reviews and makes
    server-side dry runs, so it changes nothing.
    """
    source = options.policy_source(policy_file, policy_configmap)

    from controller.check.admission import try_admission
    from controller.check.reviews import brake_findings, review
    from controller.cli.inputs import Inputs, with_inputs
    from controller.cli.views.findings import print_findings
    from controller.install.permissions import Install
    from controller.plan.brakes import BrakeStatus
    from policies.spec.needs import Severity
    from policies.store.cluster import Cluster

    async def examine(inputs: Inputs) -> None:
        chosen, client = await inputs.policy(source), await inputs.client()
        namespaces, state_namespace = flags["namespaces"], flags["state_namespace"] or client.namespace
        install = Install(
            chosen.policy,
            policy_configmap,
            namespaces,
            state_namespace,
            flags["name"],
            not flags["dry_run"],
            flags["leader_elect"],
        )
        permissions, admission, braking = await review(client, install), None, []
        if install.writes and all(finding.severity is not Severity.FAILS for finding in permissions):
            with progress_bar() as progress:
                snapshot = await inputs.snapshot(
                    (), namespaces, Cluster(install.name, state_namespace), progress
                )
                brakes = await BrakeStatus(snapshot, chosen.policy, time.time()).load()
                admission = await try_admission(client, await brakes.plan(), install.name)
            braking = brake_findings(chosen.policy, brakes)
        print_findings(chosen, client.server, permissions, braking, admission, writes=install.writes)
        if failed := sum(
            finding.severity >= Severity.HOLDS for finding in (*permissions, *braking, *(admission or ()))
        ):
            raise Failure(f"{counted(failed, 'check')} failed")

    with_inputs(flags["kubeconfig"], flags["context"], examine)
