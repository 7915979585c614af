"""Tells JSON from YAML."""

from collections.abc import Iterator

from policies.formats.documents import encoding_of, undecodable
from policies.formats.dumps.cluster_info import without_logs
from policies.formats.dumps.from_json import GAP, read_json
from policies.formats.dumps.from_yaml import read_yaml
from policies.formats.dumps.lists import Found
from policies.formats.errors import DumpError


def read_dump(data: bytes, source: str) -> Iterator[Found]:
    """Raises DumpError, perhaps after some objects: trust none of them until the iterator has ended."""
    try:
        if encoding_of(data) == "utf-16":
            data = data.decode("utf-16").encode()
        data = without_logs(data, source)
        gap = GAP.match(data)
        is_json = gap and data.startswith((b"{", b"["), gap.end())
        yield from (read_json if is_json else read_yaml)(data, source)
    except UnicodeDecodeError as error:
        raise DumpError(source, *undecodable(error)) from None
