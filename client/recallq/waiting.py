"""Waits, written once for both clients. Scopes and turn ids have been checked before they come here."""

import asyncio
import math
import threading
import time
import uuid
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from recallq import arguments
from recallq.errors import NotEmbedded, Unavailable
from recallq.memories import Fact
from recallq.requests import Duplicates, Search, Turn
from recallq.results import SearchResult, Selection
from recallq.store import Store
from recallq.store.jobs import Request, job_id
from recallq.store.listener import Notify
from recallq.store.reading import Reading
from recallq.store.records import fields_of

T = TypeVar("T")
Watching = Callable[[Notify], AbstractContextManager[object]]

_WORK_SECONDS = 0.05  # how often a worker that waits looks for work


@dataclass
class _Read:
    store: Store
    scope: str
    turn_id: str

    def __call__(self) -> Reading:
        return self.store.jobs.read(self.scope, self.turn_id)


Step = float | Callable[[], object]
Steps = Generator[Step, Any, T]


@dataclass
class _Done(Generic[T]):
    result: T


class Wait(Generic[T]):
    """Something to wait for, once.

    `steps` never blocks. It yields how long to pause, or a short call to Redis, whose result it is sent.
    `watching` ends a pause early.
    """

    def __init__(self, steps: Steps[T], watching: Watching = nullcontext) -> None:
        self._steps, self._watching = steps, watching

    def result(self, meanwhile: Callable[[], bool] | None = None) -> T:
        """Wait in this thread. A worker passes `meanwhile`, which works its queue and says if it did."""
        notified, reply = threading.Event(), None
        with self._watching(notified.set):
            while not isinstance(step := self._next(reply), _Done):
                if callable(step):
                    reply = step()
                    continue
                if meanwhile is None:
                    notified.wait(step)
                elif not meanwhile():
                    notified.wait(min(step, _WORK_SECONDS))
                notified.clear()
        return step.result

    async def result_async(self) -> T:
        """Wait in this task. A call borrows a thread, and a pause holds none."""
        notified, loop = asyncio.Event(), asyncio.get_running_loop()
        reply: object = None

        def notify() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(notified.set)

        with self._watching(notify):
            while not isinstance(step := self._next(reply), _Done):
                if isinstance(step, _Read):
                    reply = await step.store.shared_reads.read(step.scope, step.turn_id)
                elif callable(step):
                    reply = await asyncio.to_thread(step)
                else:
                    timer = loop.call_later(step, notified.set)
                    try:
                        await notified.wait()
                    finally:
                        timer.cancel()
                    notified.clear()
        return step.result

    def _next(self, reply: object) -> Step | _Done[T]:
        try:
            return self._steps.send(reply)
        except StopIteration as stop:
            return _Done(stop.value)


def for_selection(store: Store, scope: str, turn_id: str, timeout: float | None) -> Wait[Selection]:
    """The selection of a turn that was submitted, which is `pending` if `timeout` passes first."""
    return _for_job(store, scope, turn_id, lambda reading: reading.selection(turn_id), end=_end_of(timeout))


def for_turn(store: Store, scope: str, turn_id: str, turn: Turn) -> Wait[Selection]:
    """Submits the turn, and waits for its selection."""
    return _for_job(store, scope, turn_id, lambda reading: reading.selection(turn_id), turn)


def for_search(store: Store, scope: str, search: Search, turn_id: str | None = None) -> Wait[SearchResult]:
    """Submits the search, and waits for its result. With the same `turn_id` it is only read again."""
    return _for_job(store, scope, turn_id or uuid.uuid4().hex, Reading.search_result, search)


def for_duplicates(
    store: Store, scope: str, request: Duplicates, turn_id: str | None = None
) -> Wait[list[list[Fact]]]:
    """Submits the request, and waits for its groups.

    Raises `Unavailable` if it does not finish in time, and `NotEmbedded` if facts still lack vectors.
    """

    def groups_in(reading: Reading) -> list[list[Fact]]:
        if reading.status != "complete":
            causes = " ".join(warning.message for warning in reading.outcome.warnings)
            raise Unavailable(f"the search for duplicates did not finish: {causes}")
        if any(warning.code == "backlog" for warning in reading.outcome.warnings):
            raise NotEmbedded("some facts are not embedded yet; call `wait_embedded` first")
        records = store.jobs.records(
            scope, [version for group in reading.outcome.groups for version in group]
        )
        groups = (
            [Fact(**fields_of(records[version])) for version in group if version in records]
            for group in reading.outcome.groups
        )
        return [group for group in groups if len(group) > 1]

    return _for_job(store, scope, turn_id or uuid.uuid4().hex, groups_in, request, calls_redis=True)


def for_vectors(store: Store, scope: str, timeout: float | None) -> Wait[None]:
    """Ends once every memory of the scope is embedded. Raises `NotEmbedded` if that cannot be in time."""
    end = _end_of(timeout)

    def steps() -> Steps[None]:
        pause = 0.004
        while True:
            unembedded, parked = yield partial(store.memories.unembedded, scope)
            if not unembedded:
                return
            if unembedded == parked:
                raise NotEmbedded(
                    f"{parked:,} memories are parked; see `recallq status`, then `recallq retry`"
                )
            if (left := end - time.monotonic()) <= 0:
                raise NotEmbedded(f"{unembedded:,} memories are not embedded yet; see `recallq status`")
            pause = min(pause * 1.2, 0.1)
            yield min(left, pause)

    return Wait(steps())


def _for_job(
    store: Store,
    scope: str,
    turn_id: str,
    result_of: Callable[[Reading], T],
    request: Request | None = None,
    end: float = math.inf,
    *,
    calls_redis: bool = False,  # whether `result_of` does
) -> Wait[T]:
    def steps() -> Steps[T]:
        if request and (seconds_left := (yield partial(store.jobs.submit, scope, turn_id, request))):
            yield seconds_left
        read = _Read(store, scope, turn_id)
        while (reading := (yield read)).pending and (left := end - time.monotonic()) > 0:
            yield min(left, reading.seconds_left)
        result: T = (yield partial(result_of, reading)) if calls_redis else result_of(reading)
        return result

    return Wait(steps(), partial(store.listener.watching, job_id(scope, turn_id)))


def _end_of(timeout: float | None) -> float:
    timeout = arguments.timeout(timeout)
    return math.inf if timeout is None else time.monotonic() + timeout
