"""The expressions that are answered as objects are decoded. A record keeps the answers, not the object."""

from collections.abc import Generator, Iterable, Mapping
from functools import lru_cache
from typing import TypeVar, cast

from msgspec.structs import replace

from policies.expressions.expression import Answer, Expression
from policies.records.base import Json, Record, Source, Steps, Unreadable
from policies.records.marks import Markable

R = TypeVar("R", bound=Record)
Asked = Iterable[tuple[Source[Record], Expression]]


@lru_cache(maxsize=1024)
def _shared(answers: tuple[tuple[str, Answer], ...]) -> Mapping[str, Answer]:
    return dict(answers)


class Questions:
    def __init__(self) -> None:
        self._of: dict[Source[Record], dict[str, Expression]] = {}

    def __contains__(self, source: Source[Record]) -> bool:
        return source in self._of

    def add(self, asked: Asked) -> set[Source[Record]]:
        """Returns the sources whose records lack an answer, and so must be listed again."""
        grown = set()
        for source, expression in asked:
            if expression.key not in self._of.setdefault(source, {}):
                self._of[source][expression.key] = expression
                grown.add(source)
        return grown

    def keep_only(self, asked: Asked) -> None:
        wanted = {(source, expression.key) for source, expression in asked}
        kept = [(s, each) for s, of in self._of.items() for key, each in of.items() if (s, key) in wanted]
        self._of = {}
        self.add(kept)

    def decode(self, source: Source[R], raw: Json) -> R | Unreadable:
        """As the source's own method, as is `begin`."""
        return self._answered(source, raw, source.decode(raw))

    def begin(self, source: Source[R], raw: Json) -> R | Unreadable | Steps[R]:
        found = source.begin(raw)
        if source not in self._of:
            return found
        return (
            self._then(source, raw, found)
            if isinstance(found, Generator)
            else self._answered(source, raw, found)
        )

    def _then(self, source: Source[R], raw: Json, steps: Steps[R]) -> Steps[R]:
        return cast("R", self._answered(source, raw, (yield from steps)))

    def _answered(self, source: Source[R], raw: Json, record: R | Unreadable) -> R | Unreadable:
        if not (asked := self._of.get(source)) or not isinstance(record, Markable):
            return record
        answers = tuple((key, each.answer(raw, source.kind)) for key, each in asked.items())
        return replace(record, answers=_shared(answers))
