"""How a run fails."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, TypeVar

from recallq.errors import Unavailable

T = TypeVar("T")

Check = Literal["acknowledged", "forgotten", "vectors", "turns", "progress", "counts", "logs"]

PATIENCE_SECONDS = 90  # far past every target, so that a busy machine alone fails nothing


class Violation(Exception):
    def __init__(self, check: Check, detail: str) -> None:
        super().__init__(f"{check}: {detail}")


def require(condition: object, check: Check, detail: str) -> None:
    if not condition:
        raise Violation(check, detail)


def eventually(what: str, condition: Callable[[], T | None]) -> T:
    """Return the condition's first truthy value, waiting out any outage."""
    end = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < end:
        with suppress(Unavailable):
            if value := condition():
                return value
        time.sleep(0.05)
    raise Violation("progress", f"waited {PATIENCE_SECONDS} s for {what}")
