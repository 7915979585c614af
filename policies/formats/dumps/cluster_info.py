"""`kubectl cluster-info dump` prints each container's log between its lists."""

import re
from collections import Counter

from policies.formats.errors import DumpError

_START = b"==== START logs for container "
_OPENING = re.compile(rb"\n==== START (logs for container \S+ of pod \S+ ====)")
# It follows the log's last character, which need not be a line break.
_CLOSING = re.compile(rb"==== END (logs for container \S+ of pod \S+ ====)")
_FAREWELL = b"Cluster info dumped to standard output"  # of older versions


def without_logs(data: bytes, source: str) -> bytes:
    """Every other line keeps its number."""
    if data[-len(_FAREWELL) - 2 :].rstrip().endswith(_FAREWELL):
        data = data[: data.rindex(_FAREWELL)]
    if _START not in data:
        return data
    closings = Counter(_CLOSING.findall(data))
    kept: list[bytes] = []
    at = 0
    while opening := _OPENING.search(data, at):
        closing = b"==== END " + opening[1]
        end = data.find(closing, opening.end())
        # A container that printed its own closing line could pass off the rest of its log as objects.
        if end < 0 or closings[opening[1]] > 1:
            cause = (
                "the dump is truncated: this log has no end"
                if end < 0
                else "this log ends twice; dump with `--output-directory`, and give that folder"
            )
            raise DumpError(source, data.count(b"\n", 0, opening.end()) + 1, cause)
        kept += data[at : opening.start()], b"\n" * data.count(b"\n", opening.start(), end)
        at = end + len(closing)
    return b"".join([*kept, data[at:]])
