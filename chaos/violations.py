"""How a run fails."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, TypeVar

from recallq.errors import RecallqError, Unavailable

T = TypeVar("T")

Check = Literal[
    "acknowledged",
    "forgotten",
    "vectors",
    "turns",
    "progress",
    "counts",
    "logs",
    "resends",
    "switches",
    "fairness",
]

# At least a minute, which is far past every target. A busy machine slows each try, and so gets longer.
_TRIES, _PAUSE_SECONDS = 2000, 0.03


class Violation(Exception):
    def __init__(self, check: Check, detail: str) -> None:
        super().__init__(check, detail)

    def __str__(self) -> str:
        return ": ".join(self.args)


def require(condition: object, check: Check, detail: str) -> None:
    if not condition:
        raise Violation(check, detail)


@contextmanager
def refusals_violate(check: Check) -> Iterator[None]:
    """For calls that have to succeed, and for the assertions that the tests share with the harness."""
    try:
        yield
    except (RecallqError, AssertionError) as error:
        raise Violation(check, f"{type(error).__name__}: {error}") from error


def eventually(what: str, condition: Callable[[], T | None]) -> T:
    """Return the condition's first truthy value, waiting out any outage."""
    started = time.monotonic()
    for _ in range(_TRIES):
        with suppress(Unavailable):
            if value := condition():
                return value
        time.sleep(_PAUSE_SECONDS)
    raise Violation("progress", f"waited {time.monotonic() - started:.0f} s for {what}")
