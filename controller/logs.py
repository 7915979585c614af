"""Logs on standard error: JSON lines, or the same fields made readable on a terminal."""

import logging
import sys
import time

import orjson

from policies.base.text import printable
from policies.base.times import format_time

logger = logging.getLogger("podsweep")


def log(level: int, message: str, **fields: object) -> None:
    """`message` is a constant; whatever varies goes in the fields."""
    if logger.isEnabledFor(level):
        # Made here to spare each of a drain's lines the search for its caller.
        logger.handle(
            logger.makeRecord(logger.name, level, "", 0, message, (), None, extra={"fields": fields})
        )


class _Formatter(logging.Formatter):
    def fields(self, record: logging.LogRecord) -> dict[str, object]:
        fields = {key: value for key, value in getattr(record, "fields", {}).items() if value is not None}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return fields


class JsonLines(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {
            "time": format_time(record.created),
            "level": record.levelname.lower(),
            "msg": record.getMessage(),
        }
        return orjson.dumps(head | self.fields(record), default=str).decode()


class Readable(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        words = [time.strftime("%H:%M:%S", time.localtime(record.created)), f"{record.levelname:<7}"]
        words.append(record.getMessage())
        for key, value in self.fields(record).items():
            words.append(f'{key}="{value}"' if isinstance(value, str) and " " in value else f"{key}={value}")
        return printable(" ".join(words))


class _StandardError(logging.Handler):
    """Looks the stream up for each line, as a progress bar redirects it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
        except OSError:
            self.handleError(record)


def configure_logging() -> None:
    handler = _StandardError()
    handler.setFormatter(Readable() if sys.stderr.isatty() else JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logger.setLevel(logging.INFO)
