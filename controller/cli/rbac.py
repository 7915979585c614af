"""`podsweep rbac`."""

import click

from controller.cli import options, values
from controller.settings import ConfigMapName

_EXAMPLES = """\b
Examples:
  podsweep rbac --policy policy.yaml | kubectl apply -f -
  podsweep rbac --policy ci.yaml --name podsweep-ci -n ci -n builds --dry-run"""


@click.command(epilog=_EXAMPLES)
@click.option("--policy", "file", type=click.Path(allow_dash=True), required=True, help="The policy file.")
@click.option("--dry-run", is_flag=True, help="For a release that does not enforce: grant no writes.")
@options.namespaces
@click.option(
    "--release-namespace",
    type=values.dns_label,
    default="podsweep",
    show_default=True,
    metavar="NS",
    help="Where the chart is installed.",
)
@options.name
@click.option("--state-namespace", type=values.dns_label, metavar="NS", help="The chart's stateNamespace.")
def rbac(
    file: str,
    dry_run: bool,
    namespaces: tuple[str, ...],
    release_namespace: str,
    name: str,
    state_namespace: str | None,
) -> None:
    """Print the exact roles that a policy needs.

    They are for a release of the chart with `rbac.create: false`. It needs no cluster.
    """
    import yaml

    from controller.cli.files import label, read_policy_file
    from controller.install.permissions import Install, permissions
    from controller.install.roles import roles
    from policies.formats.policy.load import load_policy

    policy = load_policy(read_policy_file(file), label(file))
    config_map = ConfigMapName(release_namespace, f"{name}-policy")
    install = Install(
        policy, config_map, namespaces, state_namespace or f"{name}-state", name, not dry_run, True
    )
    if install.state_namespace == release_namespace and any(
        (permission.verb, permission.resource, permission.name) == ("update", "configmaps", "")
        for permission in permissions(install)
    ):
        raise click.UsageError(
            "gang records need a --state-namespace other than the release's, "
            "or podsweep could rewrite its own policy"
        )
    if any(entry.kind for entry in policy.owners):
        click.echo(
            "# The resources of kinds under `owners` are regular plurals; `podsweep check` finds any other."
        )
    click.echo(
        yaml.safe_dump_all(roles(install, release_namespace), sort_keys=False, default_flow_style=None)
    )
