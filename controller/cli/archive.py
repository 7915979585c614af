"""`podsweep logs` and `podsweep history`."""

import gc
import sys
import time

import click

from controller.cli import options, values
from controller.settings import Failure
from controller.terminal import Screen
from policies.base.durations import parse_duration
from policies.base.text import printable

_LOGS_EXAMPLES = """\b
Examples:
  podsweep logs ci/build-7x2kq --archive s3://pods/prod
  podsweep logs -n shop web-5d9c7 -c proxy --previous"""

_HISTORY_EXAMPLES = """\b
Examples:
  podsweep history -n ci --since 1d --archive s3://pods/prod
  podsweep history -n ci --owner Job/nightly -o json"""


def _required(archive: str | None) -> str:
    if archive is None:
        raise click.UsageError("an archive is needed: give --archive URL or set PODSWEEP_ARCHIVE")
    return archive


def _namespace(given: str | None, kubeconfig: str | None, context: str | None) -> str:
    """Without one, the context's. No cluster is asked."""
    from controller.kube.errors import BadKubeconfig
    from controller.kube.kubeconfig import find_target

    try:
        return given or find_target(kubeconfig, context).namespace
    except BadKubeconfig as error:
        raise click.UsageError(
            f"give a namespace with -n, as there is no context to take it from: {error}"
        ) from None


def _owner(text: str) -> str:
    kind, _, name = text.partition("/")
    if not (kind and name):
        raise ValueError(f"{text!r} is not KIND/NAME, such as Job/nightly")
    return f"{kind.partition('.')[0]}/{name}".lower()  # kubectl prints job.batch/nightly


def _print_log(text: bytes) -> None:
    """A pipe gets the bytes as they were. A terminal gets nothing that it would take for a command."""
    if sys.stdout.isatty():
        lines = text.decode(errors="backslashreplace").replace("\r\n", "\n").split("\n")
        sys.stdout.write("\n".join("\t".join(map(printable, line.split("\t"))) for line in lines))
    else:
        sys.stdout.buffer.write(text)
    sys.stdout.flush()


@click.command(epilog=_LOGS_EXAMPLES)
@click.argument("pod", type=values.pod_name)
@options.namespace
@click.option("-c", "--container", metavar="NAME", help="As in kubectl.")
@click.option("-p", "--previous", is_flag=True, help="The container's run before its last.")
@click.option("--uid", metavar="UID", help="Of several pods of that name, this one and not the newest.")
@options.archive
@options.connection
def logs(
    pod: values.PodName,
    namespace: str | None,
    container: str | None,
    previous: bool,
    uid: str | None,
    archive: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Print a pod's log from the archive.

    POD is NAME, NAMESPACE/NAME or pod/NAME.
    """
    url, place = _required(archive), _namespace(options.namespace_of(pod, namespace), kubeconfig, context)

    import asyncio

    from controller.archive import reading
    from policies.base.times import format_time

    async def fetch() -> bytes:
        store, notes = reading.existing_store(url), Screen(errors=True)
        records = await reading.find_records(store, place, pod.name, uid)
        if not records:
            raise Failure(f"the archive has no pod {place}/{pod.name}" + (f" with UID {uid}" if uid else ""))
        record, names = records[0], reading.containers(records[0])
        if len(records) > 1:
            notes.text(
                f"The newest of {len(records)} pods of that name; `podsweep history -o json` has their UIDs."
            )
        if container is None and len(names) > 1:
            notes.text(f'Defaulted container "{names[0]}" out of: {", ".join(names)}')
        name = container or next(iter(names), "")
        if name not in names:
            raise Failure(printable(f"pod {pod.name} has no container {name}; it has {', '.join(names)}"))
        log = next(
            (each for each in record.logs if (each.container, each.previous) == (name, previous)), None
        )
        if log is None or log.read is None:
            why = log.problem if log else "the container had no previous run"
            raise Failure(printable(f"that log of container {name} was not stored: {why}"))
        if log.problem:
            notes.text(f"This is the log as of {format_time(int(log.read.timestamp()))}: {log.problem}.")
        if log.dropped:
            notes.text(f"The first {log.dropped:,} bytes of this log were not stored.")
        return await reading.read_log(store, record, log)

    _print_log(asyncio.run(fetch()))


@click.command(epilog=_HISTORY_EXAMPLES)
@options.namespace
@click.option("--since", type=parse_duration, metavar="DURATION", help="Only this far back, such as 1d.")
@click.option("--owner", type=_owner, metavar="KIND/NAME", help="Only the pods of this owner.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", show_default=True)
@options.archive
@options.connection
def history(
    namespace: str | None,
    since: float | None,
    owner: str | None,
    output: str,
    archive: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """List a namespace's pods in the archive: what went, when and why."""
    url, place = _required(archive), _namespace(namespace, kubeconfig, context)

    import asyncio

    from controller.archive.history import read_history
    from controller.archive.reading import existing_store
    from controller.cli.views import history as view

    gc.disable()  # all that is read stays until the exit
    start = 0.0 if since is None else time.time() - since
    entries, problems = asyncio.run(read_history(existing_store(url), place, start))
    entries = [each for each in entries if owner is None or (each.owner or "").lower() == owner]
    (view.print_json if output == "json" else view.print_table)(place, entries)
    if problems:
        raise Failure(
            f"the history is not whole: {problems[0]}"
            + f", and {len(problems) - 1} more" * bool(problems[1:])
        )
