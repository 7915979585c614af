"""The API server's own record of who asked for what."""

import secrets
from datetime import datetime
from typing import NamedTuple

import orjson

from tests.support.plane import WRITE_VERBS
from tests.support.waiting import eventually


class Entry(NamedTuple):
    user: str
    verb: str
    resource: str | None
    subresource: str | None
    namespace: str | None
    name: str | None
    body: dict | None
    code: int | None  # None until answered
    received: float  # epoch seconds
    uri: str


def _entry(event):
    target = event.get("objectRef", {})
    return Entry(
        event["user"].get("username"),
        event["verb"],
        *(target.get(key) for key in ("resource", "subresource", "namespace", "name")),
        event.get("requestObject"),
        event.get("responseStatus", {}).get("code"),
        datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        event["requestURI"],
    )


class AuditLog:
    def __init__(self, plane):
        self._plane = plane
        self._offset = 0
        self._entries = {}  # by audit ID, at the latest stage logged

    def requests(self, user="podsweep", **fields):
        """Requests in the order received, filtered by any field of Entry. `user=None` means anyone."""
        self._catch_up()
        wanted = fields | ({"user": user} if user else {})
        found = (e for e in self._entries.values() if all(getattr(e, k) == v for k, v in wanted.items()))
        return sorted(found, key=lambda entry: entry.received)

    def writes(self, user="podsweep", **fields):
        """Every write, accepted or not, that the server had received before this call."""
        return [e for e in self.requests(user, **fields) if e.verb in WRITE_VERBS and e.code is not None]

    def _catch_up(self):
        # A request is logged before it is handled, but its outcome may be logged after its effect shows.
        mark = f"/version?mark={secrets.token_hex(8)}"
        self._plane.admin.send("GET", mark)
        eventually(lambda: any(entry.uri == mark for entry in reversed(self._read().values())))
        unanswered = [
            key
            for key, entry in self._entries.items()
            if entry.code is None and entry.verb != "watch" and entry.received >= self._plane.started_at
        ]
        eventually(lambda: all(self._read()[key].code is not None for key in unanswered))

    def _read(self):
        with self._plane.audit_log.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    event = orjson.loads(line)
                    self._entries[event["auditID"]] = _entry(event)
        return self._entries
