"""Text from a cluster or a user, made safe for a terminal and fit for a message."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

_LONGEST_SHOWN = 80


def printable(text: str) -> str:
    """Control and direction characters are shown as escapes, and so move no cursor and start no line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "...")


def near_miss(word: str, valid: Iterable[str], likeness: float = 0.6) -> str | None:
    """The end of a message, if a valid word is near."""
    by_lower = {choice.lower(): choice for choice in valid}
    near = get_close_matches(word[:_LONGEST_SHOWN].lower(), by_lower, 1, likeness)
    return f"did you mean `{by_lower[near[0]]}`?" if near else None


def suggestion(word: str, valid: Collection[str]) -> str:
    """The end of a message: the nearest valid word, or else all of them."""
    return near_miss(word, valid) or (f"use one of {', '.join(valid)}" if valid else "it takes none")
