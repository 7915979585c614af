"""What a conversion tells its reader."""

from enum import Enum


class Topic(Enum):
    """In the order in which they are printed."""

    MORE = "Removes more"
    DRY_RUN = "Dry run"
    FEWER = "Removes fewer"
    PACE = "Pace"
    CHECK = "Check"
    SKIPPED = "Skipped"
    IGNORED = "Ignored"


class Notes:
    def __init__(self) -> None:
        self._texts: dict[Topic, dict[str, None]] = {topic: {} for topic in Topic}

    def add(self, topic: Topic, text: str) -> None:
        """Text from the file goes through `quoted` first, which leaves it printable and on one line."""
        self._texts[topic][text] = None

    def lines(self) -> list[str]:
        return [f"{topic.value}: {text}" for topic, texts in self._texts.items() for text in texts]
