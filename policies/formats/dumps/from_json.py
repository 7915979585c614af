"""JSON dumps. Objects are handed on as slices of the input: none is built or copied."""

import re
from collections.abc import Iterator

import msgspec

from policies.formats.dumps.lists import NOT_A_DUMP, TRUNCATED, BadItem, Document, Found, objects_in
from policies.formats.errors import DumpError

_decode = msgspec.json.Decoder(Document | list[msgspec.Raw]).decode
# Also a byte-order mark, which each of several files that were joined may bring.
GAP = re.compile(rb"(?:[ \t\r\n]+|\xef\xbb\xbf)*+")
# msgspec gives a position in its messages only.
_POSITION = re.compile(r" \(byte (\d+)\)$")


def _first_document(data: bytes, start: int, source: str) -> tuple[Document | list[msgspec.Raw], int]:
    """The document at `start`, and where it ends."""
    view, at = memoryview(data), start
    try:
        return _decode(view[start:]), len(data)
    except (msgspec.ValidationError, UnicodeDecodeError):
        cause = NOT_A_DUMP
    except RecursionError:
        cause = "it is nested too deeply"
    except msgspec.DecodeError as error:
        if position := _POSITION.search(str(error)):
            at += int(position[1])
            if "trailing characters" in str(error):
                return _decode(view[start : at - 1]), at - 1
            cause = _POSITION.sub("", str(error))
            if "trailing comma" not in cause and (gap := GAP.match(data, at)) and gap.end() == len(data):
                cause += "; is the dump truncated?"
        else:
            at, cause = len(data) - 1, f"{TRUNCATED}: the JSON stops before its end"
    raise DumpError(source, data.count(b"\n", 0, at) + 1, cause)


def read_json(data: bytes, source: str) -> Iterator[Found]:
    end = 0
    while (gap := GAP.match(data, end)) and (start := gap.end()) < len(data):
        first, end = _first_document(data, start, source)
        document = Document(kind="List", items=first) if isinstance(first, list) else first
        try:
            yield from objects_in(document, msgspec.Raw(memoryview(data)[start:end]))
        except ValueError as error:
            if isinstance(error, BadItem) and document.items:
                start = data.find(bytes(document.items[error.index]), start)
            raise DumpError(source, data.count(b"\n", 0, start) + 1, str(error)) from None
