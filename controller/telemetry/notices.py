"""What is told about podsweep itself: a log line, and an Event beside its policy."""

import logging
from collections.abc import Callable

from controller.logs import log
from controller.telemetry.events import Events, Subject


class Notices:
    def __init__(self, events: Events, subject: Subject) -> None:
        self._events, self._subject = events, subject
        self.leading: Callable[[], bool] = lambda: True  # a standby would write each Event a second time

    def warn(self, title: str, reason: str, message: str) -> None:
        log(logging.WARNING, title, reason=message)
        self.event(reason, message)

    def event(self, reason: str, message: str) -> None:
        if self.leading():
            self._events.emit(self._subject, reason, message, warning=True)
