"""Reads jobs for an event loop's tasks. Those that ask at the same time share a thread and a call."""

import asyncio
from collections import OrderedDict, deque
from typing import NamedTuple

from recallq.store.jobs import Jobs
from recallq.store.reading import Reading

_PAGE = 100


class _Wanted(NamedTuple):
    scope: str
    turn_id: str
    reading: asyncio.Future[Reading]


class SharedReads:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._readers: dict[asyncio.AbstractEventLoop, _Reader] = {}

    async def read(self, scope: str, turn_id: str) -> Reading:
        """The same as `Jobs.read`."""
        loop = asyncio.get_running_loop()
        reader = self._readers.get(loop)
        if reader is None or reader.task.done():
            self._readers[loop] = reader = _Reader(self._jobs)
            reader.task.add_done_callback(lambda _: self._forget(loop))
        wanted = _Wanted(scope, turn_id, loop.create_future())
        reader.add(wanted)
        return await wanted.reading

    def _forget(self, loop: asyncio.AbstractEventLoop) -> None:
        if loop in self._readers and self._readers[loop].task.done():
            del self._readers[loop]


class _Reader:
    """Its task ends when all is read. Scopes take turns, so none waits for another's thousands."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._by_scope = OrderedDict[str, deque[_Wanted]]()
        self.task = asyncio.create_task(self._run())

    def add(self, wanted: _Wanted) -> None:
        self._by_scope.setdefault(wanted.scope, deque()).append(wanted)

    async def _run(self) -> None:
        await asyncio.sleep(0)  # A loop with eager tasks gets here before the first `add`.
        while page := self._take(_PAGE):
            turns = [(wanted.scope, wanted.turn_id) for wanted in page]
            try:
                readings = await asyncio.to_thread(self._jobs.read_page, turns)
            except Exception as error:  # noqa: BLE001 - Every waiting task raises it.
                for wanted in page + self._take(sum(map(len, self._by_scope.values()))):
                    _settle(wanted.reading, error)
                return
            for wanted, reading in zip(page, readings, strict=False):
                _settle(wanted.reading, reading)
            for wanted in page[len(readings) :]:
                self.add(wanted)

    def _take(self, most: int) -> list[_Wanted]:
        taken: list[_Wanted] = []
        while self._by_scope and len(taken) < most:
            scope, waiting = self._by_scope.popitem(last=False)
            taken.append(waiting.popleft())
            if waiting:
                self._by_scope[scope] = waiting
        return taken


def _settle(future: asyncio.Future[Reading], outcome: Reading | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
