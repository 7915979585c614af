"""Output that suits where it goes: styled and wrapped on a terminal, plain whole lines elsewhere.

All text passes through `printable` here, and none is read as markup. Tables are laid out here, as rich
is too slow for 100,000 rows.
"""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TextIO

import click

from policies.base.text import printable

_STYLES = {"bold": partial(click.style, bold=True), "dim": partial(click.style, dim=True)}
_STYLES |= {colour: partial(click.style, fg=colour) for colour in ("red", "green", "yellow", "cyan")}
_GAP = "  "
_WIDEST_PADDING = 60
_NARROWEST_PROSE = 26
_WIDEST_TEXT = 120


class Column(NamedTuple):
    title: str = ""
    style: str = ""
    right: bool = False


def takes_styles(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


@lru_cache(maxsize=4096)
def _wrap(text: str, width: int) -> Sequence[str]:
    """Names and commands stay whole, so that they can be copied."""
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


class Screen:
    def __init__(self, *, errors: bool = False) -> None:
        self._stream = sys.stderr if errors else sys.stdout
        self.interactive = self._stream.isatty()
        self._styled = takes_styles(self._stream)
        self._width = max(shutil.get_terminal_size().columns, 40) if self.interactive else sys.maxsize
        self._text_width = min(self._width, _WIDEST_TEXT) if self.interactive else sys.maxsize

    def blank(self) -> None:
        self._write([""])

    def heading(self, text: str) -> None:
        self.blank()
        self.text(text, "bold")

    def text(self, text: str, style: str = "", indent: int = 0) -> None:
        lines = _wrap(printable(text), self._text_width - indent)
        self._write([" " * indent + self._paint(line, style) for line in lines])

    def verbatim(self, text: str, style: str = "", indent: int = 0) -> None:
        self._write([" " * indent + self._paint(printable(line), style) for line in text.splitlines()])

    def table(self, columns: Sequence[Column], rows: Sequence[Sequence[str]], indent: int = 2) -> None:
        """The last column is prose. Where it has too little room, it goes below the rest of its row."""
        *fixed, prose = columns
        titled = any(column.title for column in columns)
        cells = [[printable(cell) for cell in row] for row in rows]
        if titled:
            cells.insert(0, [column.title for column in columns])
        widths = [
            min(max((len(row[at]) for row in cells), default=0), _WIDEST_PADDING) for at in range(len(fixed))
        ]
        start = indent + sum(widths) + len(_GAP) * len(fixed)
        longest = max((len(row[-1]) for row in cells), default=0)
        beside = self._width - start >= min(longest, _NARROWEST_PROSE)
        hang = start if beside else indent + 4
        lines = []
        for number, row in enumerate(cells):
            title = "dim" if titled and number == 0 else ""
            padded = [
                cell.rjust(width) if column.right else cell.ljust(width)
                for cell, width, column in zip(row, widths, fixed, strict=False)
            ]
            words = [
                self._paint(line, title or prose.style) for line in _wrap(row[-1], self._width - hang) if line
            ]
            if self._styled:
                padded = [
                    self._paint(cell, title or column.style)
                    for cell, column in zip(padded, fixed, strict=True)
                ]
            if beside and words:
                padded.append(words.pop(0))
            lines.append((" " * indent + _GAP.join(padded)).rstrip())
            if words and not title:
                lines += (" " * hang + line for line in words)
        self._write(lines)

    def _paint(self, text: str, style: str) -> str:
        if not (style and self._styled):
            return text
        word = text.rstrip()
        return _STYLES[style](word) + text[len(word) :]

    def _write(self, lines: Sequence[str]) -> None:
        self._stream.writelines(f"{line}\n" for line in lines)
        self._stream.flush()
