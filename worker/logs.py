"""Logging: JSON lines, or readable ones on a terminal. No user text reaches them."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor

from recallq.errors import RecallqError


def configure(level: str = "info") -> None:
    renderer: Processor = (
        structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _describe_exception,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


class _LibraryHandler(logging.Handler):
    """Passes on only a record's template, because Celery fills its messages with task arguments."""

    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger().bind(logger=record.name)
        template = str(record.msg).strip().partition("\n")[0]
        (log.error if record.levelno >= logging.ERROR else log.warning)(template, error=record.exc_info)


def _describe_exception(_logger: object, _method: str, event: EventDict) -> EventDict:
    """Give an exception's type and frames. Only our own errors' messages are known to hold no user text."""
    error = event.pop("error", None)
    error = error[1] if isinstance(error, tuple) else error
    if isinstance(error, RecallqError):
        event["error"] = str(error)
    elif isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["error"] = type(error).__name__
        event["frames"] = [f"{frame.filename}:{frame.lineno}" for frame in frames[-8:]]
    return event
