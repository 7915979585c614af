"""`history`, as a table and as JSON."""

import json
import re
import sys

import msgspec

from controller.archive.formats import Entry
from controller.terminal import Column, Screen

# JSON leaves these as they are, and a terminal may act on some.
_NOT_ASCII = re.compile("[^\0-~]+")


def print_json(namespace: str, entries: list[Entry]) -> None:
    pods = (
        {
            "namespace": namespace,
            "name": each.name,
            "uid": each.uid,
            "owner": each.owner,
            "rule": each.rule,
            "reason": each.reason,
            "removed": each.at if each.removed else None,
        }
        for each in entries
    )
    text = b",".join(b"\n  " + msgspec.json.encode(pod) for pod in pods).decode()
    if not text.isascii() or "\x7f" in text:
        text = _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", r"\u007f"), text)
    sys.stdout.write(f'{{"pods": [{text}\n]}}\n')
    sys.stdout.flush()


def print_table(namespace: str, entries: list[Entry]) -> None:
    screen = Screen()
    if not entries:
        screen.text(f"The archive has no such pods of namespace {namespace}.")
        return
    columns = [
        Column("REMOVED", "dim"),
        Column("POD"),
        Column("OWNER"),
        Column("RULE", "cyan"),
        Column("REASON"),
    ]
    rows = [
        (
            each.at.isoformat(timespec="seconds").replace("+00:00", "Z") if each.removed else "-",
            each.name,
            each.owner or "-",
            each.rule,
            each.reason,
        )
        for each in entries
    ]
    screen.table(columns, rows, indent=0)
