"""`explain`, for a pod that only the archive has."""

import time
from collections.abc import Iterator

import msgspec

from controller.archive.formats import Entry, Log, PodRecord
from controller.archive.history import read_history
from controller.archive.reading import existing_store, find_records
from controller.cli.views.explanation import moment, state
from controller.terminal import Column, Screen
from policies.base.words import relative
from policies.records.pod import PODS, Pod


def _log(log: Log) -> str:
    name = log.container + " (previous)" * log.previous
    if log.read is None:
        return f"{name}: not stored: {log.problem}"
    return f"{name}: stored" + (f", but {log.problem}" if log.problem else "")


def _facts(record: PodRecord, removal: Entry | None, now: float) -> Iterator[tuple[str, str]]:
    yield "Why", (removal or record).reason
    yield "Rule", (removal or record).rule
    if removal:
        yield "Removed", moment(removal.at.timestamp(), now)
    yield "Stored", moment(record.stored.timestamp(), now)
    yield "UID", record.uid
    if isinstance(pod := PODS.decode(msgspec.json.encode(record.pod)), Pod):
        yield "State", state(pod)
        yield "Message", pod.details.message
        yield "Last words", pod.details.termination_message
        yield "Images", ", ".join(pod.details.images)
    yield from (("Log", _log(log)) for log in record.logs)
    for event in record.events:
        when = f" ({relative(min(event.last.timestamp(), now), now)})" if event.last else ""
        yield "Event", f"{event.reason}: {event.message}{when}"


async def print_archived(url: str, namespace: str, name: str) -> bool:
    """False if the archive does not have the pod."""
    store, screen, key = existing_store(url), Screen(), f"{namespace}/{name}"
    if not (records := await find_records(store, namespace, name)):
        screen.text(f"The archive does not have {key}.")
        return False
    record, *older = records
    entries, problems = await read_history(store, namespace, record.stored.timestamp())
    removal, now = (
        next((each for each in entries if each.uid == record.uid and each.removed), None),
        time.time(),
    )
    screen.text(
        f"{key} was removed by podsweep." if removal else f"{key} is gone, and podsweep noted no removal.",
        "bold",
    )
    rows = [fact for fact in _facts(record, removal, now) if fact[1]]
    rows += (("Older pod", f"{each.uid}, stored {moment(each.stored.timestamp(), now)}") for each in older)
    rows += (("Warning", str(problem)) for problem in problems[:1])
    screen.table([Column(style="dim"), Column()], rows)
    if any(log.read for log in record.logs):
        screen.blank()
        screen.text(f"`podsweep logs {key}` prints its log.")
    return True
