"""`podsweep validate`, `convert` and `schema`: the commands that need no cluster."""

import click

from controller.terminal import Screen
from policies.base.words import counted

_FILE = click.argument("file", type=click.Path(allow_dash=True))


@click.command(
    epilog="""\b
Examples:
  podsweep validate policy.yaml
  helm template ./chart | podsweep validate --strict -"""
)
@_FILE
@click.option("--strict", is_flag=True, help="Exit with status 2 on a warning too.")
def validate(file: str, strict: bool) -> None:
    """Check a policy file.

    It also warns of rules that can never claim a pod. FILE may be -, for standard input.
    """
    from controller.cli.files import label, read_policy_file
    from policies.formats.policy.dump import policy_hash
    from policies.formats.policy.lint import warnings
    from policies.formats.policy.load import load_policy

    policy = load_policy(read_policy_file(file), label(file))
    found = warnings(policy)
    for warning in found:
        Screen(errors=True).text(f"Warning: {warning}", "yellow")
    facts = [counted(len(policy.rules), "rule"), f"hash {policy_hash(policy)}"]
    facts += ["paused"] * policy.paused + [counted(len(found), "warning")] * bool(found)
    Screen().text(f"{label(file)} is valid: {', '.join(facts)}")
    if found and strict:
        raise click.exceptions.Exit(2)


@click.command(epilog="\b\nExample:\n  podsweep convert descheduler.yaml > policy.yaml")
@_FILE
@click.option("--annotated", is_flag=True, help="Add rules for pods with descheduler's evict annotation.")
def convert(file: str, annotated: bool) -> None:
    """Print a DeschedulerPolicy as a CleanupPolicy.

    Each difference in behaviour is a comment. FILE may be the policy, its ConfigMap or the chart's values,
    or -, for standard input.
    """
    from controller.cli.files import label, read_policy_file
    from policies.formats.descheduler import convert as descheduler

    Screen().verbatim(descheduler.convert(read_policy_file(file), label(file), annotated=annotated).text)


@click.command(
    epilog="""\b
Example:
  podsweep schema > podsweep.schema.json
  and in the policy's first line:
  # yaml-language-server: $schema=podsweep.schema.json"""
)
def schema() -> None:
    """Print the policy's JSON Schema, for editors."""
    import orjson

    from policies.formats.policy.jsonschema import json_schema

    click.echo(orjson.dumps(json_schema(), option=orjson.OPT_INDENT_2))
