"""The client for asyncio. Short calls borrow a thread from the loop; a wait holds none."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Self, TypeVar, Unpack

from recallq import arguments, waiting
from recallq.client import Client, Importer, Memories, SearchOptions, TurnOptions, submit_search
from recallq.memories import Memory
from recallq.results import SearchResult, Selection
from recallq.store.jobs import job_id

T = TypeVar("T")


class AsyncClient:
    """Has the methods of `Client`, which documents them."""

    def __init__(self, url: str | None = None, *, broker_url: str | None = None, prefix: str | None = None):
        self._client = Client(url, broker_url=broker_url, prefix=prefix)
        self.store = self._client.store

    async def remember(self, scope: str, memories: Memories, *, bulk: bool = False) -> list[str]:
        return await asyncio.to_thread(self._client.remember, scope, memories, bulk=bulk)

    def importer(self) -> "AsyncImporter":
        return AsyncImporter(self._client.importer())

    async def wait_embedded(self, scope: str, timeout: float | None = 60) -> None:
        await self._wait(waiting.for_vectors(self.store, scope, timeout))

    async def get(self, scope: str, id: str) -> Memory | None:
        return await asyncio.to_thread(self._client.get, scope, id)

    def memories(self, scope: str) -> AsyncIterator[Memory]:
        return _all_pages(partial(self._client.memory_page, scope))

    async def memory_page(
        self, scope: str, cursor: str | None = None, limit: int = 500
    ) -> tuple[list[Memory], str | None]:
        return await asyncio.to_thread(self._client.memory_page, scope, cursor, limit)

    def scopes(self) -> AsyncIterator[str]:
        return _all_pages(self._client.scope_page)

    async def scope_page(self, cursor: str | None = None, limit: int = 500) -> tuple[list[str], str | None]:
        return await asyncio.to_thread(self._client.scope_page, cursor, limit)

    async def forget(self, scope: str, ids: Iterable[str]) -> int:
        return await asyncio.to_thread(self._client.forget, scope, ids)

    async def erase(self, scope: str) -> int:
        return await asyncio.to_thread(self._client.erase, scope)

    async def submit_turn(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> str:
        return await asyncio.to_thread(self._client.submit_turn, scope, message, turn_id=turn_id, **options)

    async def selection(self, scope: str, turn_id: str, timeout: float | None = None) -> Selection:
        scope, turn_id = arguments.scope(scope), arguments.turn_id(turn_id)
        wait = waiting.for_job(self.store, scope, turn_id, timeout)
        return (await self._wait(wait, job_id(scope, turn_id))).selection(turn_id)

    async def select(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> Selection:
        return await self.selection(scope, await self.submit_turn(scope, message, turn_id=turn_id, **options))

    async def search(self, scope: str, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        turn_id = await asyncio.to_thread(submit_search, self.store, scope, query, options)
        wait = waiting.for_job(self.store, scope, turn_id, None)
        return (await self._wait(wait, job_id(scope, turn_id))).search_result()

    async def ready(self) -> bool:
        return await asyncio.to_thread(self._client.ready)

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _wait(self, wait: waiting.Wait[T], job: str | None = None) -> T:
        finished, loop = asyncio.Event(), asyncio.get_running_loop()

        def notify() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(finished.set)

        with self.store.listener.watching(job, notify) if job else nullcontext():
            while not isinstance(pause := await asyncio.to_thread(waiting.step, wait), tuple):
                timer = loop.call_later(pause, finished.set)
                await finished.wait()
                timer.cancel()
                finished.clear()
        return pause[0]


class AsyncImporter:
    def __init__(self, importer: Importer) -> None:
        self._importer = importer

    async def remember(self, scope: str, memories: Memories) -> list[str]:
        return await asyncio.to_thread(self._importer.remember, scope, memories)


async def _all_pages(page_after: Callable[[str | None], tuple[list[T], str | None]]) -> AsyncIterator[T]:
    cursor = None
    while True:
        page, cursor = await asyncio.to_thread(page_after, cursor)
        for item in page:
            yield item
        if not cursor:
            return
