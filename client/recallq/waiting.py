"""Waits, written once for both clients.

A wait is a generator that makes one short call to Redis at each step. It yields how long to pause before
the next, and returns its result. `Client` pauses a thread; `AsyncClient` pauses a task.
"""

import math
import time
from collections.abc import Generator
from typing import TypeVar

from recallq.arguments import Arguments
from recallq.errors import NotEmbedded
from recallq.store import Store
from recallq.store.reading import Reading

T = TypeVar("T")
Wait = Generator[float, None, T]

_POLL_SECONDS = 1.0  # only matters when a notification is lost


def _end_of(timeout: float | None) -> float:
    timeout = None if timeout == math.inf else Arguments(timeout=timeout).timeout
    return math.inf if timeout is None else time.monotonic() + timeout


def for_job(store: Store, scope: str, turn_id: str, timeout: float | None) -> Wait[Reading]:
    end = _end_of(timeout)
    while (reading := store.jobs.read(scope, turn_id)).pending and (left := end - time.monotonic()) > 0:
        yield min(left, reading.seconds_left, _POLL_SECONDS)
    return reading


def for_vectors(store: Store, scope: str, timeout: float | None) -> Wait[None]:
    Arguments(scope=scope)
    end, pause = _end_of(timeout), 0.004
    while True:
        unembedded, parked = store.memories.unembedded(scope)
        if not unembedded:
            return
        if unembedded == parked:
            raise NotEmbedded(f"{parked:,} memories are parked; see `recallq status`, then `recallq retry`")
        if (left := end - time.monotonic()) <= 0:
            raise NotEmbedded(f"{unembedded:,} memories are not embedded yet; see `recallq status`")
        pause = min(pause * 1.2, 0.1)
        yield min(left, pause)


def step(wait: Wait[T]) -> float | tuple[T]:
    """The next pause, or the result in a tuple. StopIteration could not cross from a thread to a task."""
    try:
        return next(wait)
    except StopIteration as done:
        return (done.value,)
