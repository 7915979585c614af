"""The Events that podsweep has left in a namespace."""

import msgspec

from controller.kube.answers import parse
from controller.kube.client import Client
from controller.kube.listing import Query, list_pages
from controller.kube.resources import EVENTS
from controller.telemetry.events import COMPONENT
from policies.base.times import Timestamp, seconds
from policies.records.base import Wire


class _Subject(Wire):
    kind: str = ""
    name: str = ""


class Event(Wire):
    involved_object: _Subject = msgspec.field(default_factory=_Subject)
    message: str = ""
    last_timestamp: Timestamp | None = None

    @property
    def at(self) -> float:
        return seconds(self.last_timestamp) or 0.0


async def podsweep_events(client: Client, namespace: str) -> list[Event]:
    """Newest first."""
    pages = list_pages(client, EVENTS, namespace, Query(field_selector=f"source={COMPONENT}"))
    events = [parse(item, Event) async for page in pages for item in page.items]
    return sorted(events, key=lambda event: -event.at)
