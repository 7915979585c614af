"""`explain`, for a pod that is not there: what podsweep has left to tell of it."""

import time

from controller.kube.client import Client
from controller.kube.errors import Forbidden
from controller.plan.events import Event, podsweep_events
from controller.terminal import Column, Screen
from policies.base.words import relative

_MOST_EVENTS = 10


def _print_events(screen: Screen, events: list[Event], namespace: str, name: str) -> None:
    own = [
        each
        for each in events
        if (each.involved_object.kind, each.involved_object.name) == ("Pod", name)
        or f" pod {name} (" in each.message
    ]
    if not events:
        screen.text(f"podsweep has no Events in namespace {namespace}. They usually last an hour.")
        return
    title = (
        f"podsweep's Events for {namespace}/{name}"
        if own
        else f"podsweep's latest Events in namespace {namespace}"
    )
    screen.text(title, "bold")
    now = time.time()
    rows = [
        (relative(min(each.at, now), now), each.involved_object.name, each.message)
        for each in (own or events)[:_MOST_EVENTS]
    ]
    screen.table([Column(style="dim"), Column(), Column()], rows)
    if not own:
        screen.text(
            "None names this pod, but one Event stands for up to a minute of finished pods.", indent=2
        )


async def print_traces(client: Client, namespace: str, name: str) -> None:
    screen = Screen()
    try:
        _print_events(screen, await podsweep_events(client, namespace), namespace, name)
    except Forbidden:
        screen.text(f"There is no permission to list Events in namespace {namespace}.")
    screen.blank()
    screen.text(
        "If podsweep removed it, the controller's log has an audit line with the rule and the reason:"
    )
    screen.verbatim(
        "kubectl logs -n podsweep -l app.kubernetes.io/name=podsweep --tail=-1 |\n"
        f"""  grep -F '"pod":"{namespace}/{name}"'""",
        "cyan",
        2,
    )
    screen.blank()
