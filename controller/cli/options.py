"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from controller.cli import values
from controller.settings import ConfigMapName, Settings
from policies.base.names import DEFAULT_NAME

F = TypeVar("F", bound=Callable[..., object])


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


policy = _together(
    click.option(
        "--policy",
        "policy_file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The policy file.",
    ),
    click.option(
        "--policy-configmap",
        type=values.config_map,
        metavar="NS/NAME",
        help="The ConfigMap that holds the policy as policy.yaml.",
    ),
)
connection = _together(
    click.option("--kubeconfig", type=click.Path(), metavar="FILE", help="As in kubectl."),
    click.option("--context", metavar="NAME", help="As in kubectl."),
)
namespaces = click.option(
    "-n",
    "--namespace",
    "namespaces",
    type=values.dns_label,
    multiple=True,
    callback=lambda _context, _option, given: tuple(dict.fromkeys(given)),
    metavar="NS",
    help="Only this namespace; may be repeated.",
)
name = click.option(
    "--name",
    type=values.dns_label,
    default=DEFAULT_NAME,
    show_default=True,
    metavar="NAME",
    help="The value of this podsweep's label.",
)
identity = _together(
    name,
    click.option(
        "--state-namespace",
        type=values.dns_label,
        metavar="NS",
        help="Where its Lease, state and gang records are, if not in the context's namespace.",
    ),
)
snapshot = _together(
    click.option(
        "-f",
        "--filename",
        "dumps",
        type=click.Path(allow_dash=True),
        multiple=True,
        metavar="PATH",
        help="Read this dump, .gz or folder, not a cluster; - is standard input. May be repeated.",
    ),
    click.option(
        "--at",
        type=values.instant,
        default="now",
        metavar="TIME",
        help="Decide as at this time: RFC 3339, or +2h.",
    ),
)
qps = click.option(
    "--qps",
    type=values.rate,
    default=f"{Settings.qps:g}",
    show_default=True,
    metavar="N",
    help="Writes a second; 0 for no limit.",
)
namespace = click.option("-n", "--namespace", type=values.dns_label, metavar="NS", help="As in kubectl.")
archive = click.option(
    "--archive",
    type=values.archive_url,
    envvar="PODSWEEP_ARCHIVE",
    show_envvar=True,
    metavar="URL",
    help="The archive: a folder, s3://, gs:// or az://.",
)


def namespace_of(pod: values.PodName, given: str | None) -> str | None:
    if pod.namespace and given and pod.namespace != given:
        raise click.UsageError(f"POD is in namespace {pod.namespace}, and -n says {given}")
    return pod.namespace or given


def policy_source(file: Path | None, config_map: ConfigMapName | None) -> Path | ConfigMapName | None:
    if file and config_map:
        raise click.UsageError("give --policy or --policy-configmap, not both")
    return file or config_map


def required_policy(file: Path | None, config_map: ConfigMapName | None) -> Path | ConfigMapName:
    source = policy_source(file, config_map)
    if source is None:
        raise click.UsageError("a policy is needed: give --policy FILE or --policy-configmap NS/NAME")
    return source


def read_once(*paths: object) -> None:
    if [str(path) for path in paths].count("-") > 1:
        raise click.UsageError("only one file can be standard input")
