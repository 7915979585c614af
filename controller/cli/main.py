"""The entry point."""

import io
import sys

import click

from controller.cli.archive import history, logs
from controller.cli.check import check
from controller.cli.errors import Commands
from controller.cli.explain import explain
from controller.cli.plan import plan
from controller.cli.policy_files import convert, schema, validate
from controller.cli.rbac import rbac
from controller.cli.run import run
from controller.cli.unmark import unmark

_EXAMPLES = """\b
Examples:
  podsweep plan                          what the recommended policy would do
  podsweep explain -n shop web-5d9c7     why this pod stays or goes
  podsweep run --policy policy.yaml      the controller

Exit status: 0 done, 1 a failure at run time, 2 bad usage or policy."""


@click.group(cls=Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="podsweep", prog_name="podsweep", message="%(prog)s %(version)s")
def podsweep() -> None:
    """Removes pods nobody needs, and never one whose owner still has to read it."""


@click.command(epilog="\b\nExample:\n  podsweep demo")
def demo() -> None:
    """Watch podsweep at work on a throwaway control plane.

    It starts etcd and kube-apiserver on loopback, from KUBEBUILDER_ASSETS or PATH, or else installs them
    once from conda-forge. It never touches a cluster of yours.
    """
    from controller.demo.story import tell
    from controller.terminal import Screen

    tell(Screen())


@click.command(
    epilog="""\b
Examples:
  source <(podsweep completion bash)     in ~/.bashrc
  source <(podsweep completion zsh)      in ~/.zshrc
  podsweep completion fish | source      in ~/.config/fish/config.fish"""
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands in a shell."""
    from click.shell_completion import shell_complete

    shell_complete(podsweep, {}, "podsweep", "_PODSWEEP_COMPLETE", f"{shell}_source")


for _command in (
    plan,
    explain,
    run,
    logs,
    history,
    check,
    rbac,
    validate,
    convert,
    schema,
    unmark,
    demo,
    completion,
):
    podsweep.add_command(_command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a reason may hold what the locale cannot
    podsweep(prog_name="podsweep")


if __name__ == "__main__":
    main()
