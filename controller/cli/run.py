"""`podsweep run`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from controller.cli import options, values
from controller.cli.progress import progress_bar
from controller.settings import ConfigMapName, Settings

_LISTEN = ("127.0.0.1", 8080)

_EXAMPLES = """\b
Examples:
  podsweep run --policy policy.yaml --dry-run
  podsweep run --policy policy.yaml --once -n ci
  podsweep run --policy-configmap podsweep/policy --leader-elect"""


@click.command(epilog=_EXAMPLES)
@options.policy
@click.option("--once", is_flag=True, help="Do what is due, label what is not, and exit.")
@click.option("--dry-run", is_flag=True, help="Decide and report, but write nothing.")
@options.namespaces
@options.qps
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    default=Settings.workers,
    show_default=True,
    metavar="N",
    help="Writes in flight.",
)
@click.option(
    "--listen",
    type=values.address,
    metavar="HOST:PORT",
    help="For /metrics, /healthz and /readyz: 127.0.0.1:8080 by default, and none with --once.",
)
@click.option("--leader-elect", is_flag=True, help="Write only while holding the Lease.")
@options.archive
@options.identity
@options.connection
def run(
    policy_file: Path | None,
    policy_configmap: ConfigMapName | None,
    listen: tuple[str, int] | None,
    **flags: Any,
) -> None:
    """Run the controller.

    It labels the pods that the policy claims, removes them when they are due, and reloads the policy when
    that changes.
    """
    source = options.required_policy(policy_file, policy_configmap)
    settings = Settings(policy=source, listen=listen or (None if flags["once"] else _LISTEN), **flags)

    import uvloop

    from controller.logs import configure_logging
    from controller.run import app

    configure_logging()
    with progress_bar() as progress:
        uvloop.run(app.run(settings, partial(progress, "Removing pods") if settings.once else None))
