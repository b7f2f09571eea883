"""The client for asyncio. Short calls borrow a thread from the loop; a wait holds none."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from typing import Self, TypeVar, Unpack

from recallq import arguments, waiting
from recallq.client import (
    Changes,
    Client,
    Importer,
    Memories,
    SearchOptions,
    TurnOptions,
    checked_search,
    checked_turn,
)
from recallq.memories import Fact, Kind, Memory
from recallq.requests import Duplicates
from recallq.results import SearchResult, Selection

T = TypeVar("T")


def _documented_as(original: type) -> Callable[[type[T]], type[T]]:
    """Give each public method the docstring of the original's method of that name."""

    def document(kind: type[T]) -> type[T]:
        for name, method in vars(kind).items():
            if not name.startswith("_"):
                method.__doc__ = getattr(original, name).__doc__
        return kind

    return document


@_documented_as(Client)
class AsyncClient:
    """`Client` for asyncio, with the same arguments, methods and errors.

    `memories` and `scopes` are read with `async for`. A waiting turn holds no thread and no connection.
    """

    def __init__(self, url: str | None = None, *, broker_url: str | None = None, prefix: str | None = None):
        self._client = Client(url, broker_url=broker_url, prefix=prefix)
        self.store = self._client.store

    async def remember(self, scope: str, memories: Memories, *, bulk: bool = False) -> list[str]:
        return await asyncio.to_thread(self._client.remember, scope, memories, bulk=bulk)

    def importer(self) -> "AsyncImporter":
        return AsyncImporter(self._client.importer())

    async def update(self, /, scope: str, id: str, **changes: Unpack[Changes]) -> Memory:
        return await asyncio.to_thread(self._client.update, scope, id, **changes)

    async def wait_embedded(self, scope: str, timeout: float | None = 60) -> None:
        await waiting.for_vectors(self.store, arguments.scope(scope), timeout).result_async()

    async def get(self, scope: str, id: str) -> Memory | None:
        return await asyncio.to_thread(self._client.get, scope, id)

    def memories(
        self, scope: str, *, kind: Kind | None = None, tags: Sequence[str] = (), newest_first: bool = False
    ) -> AsyncIterator[Memory]:
        return _all_pages(
            partial(self._client.memory_page, scope, kind=kind, tags=tags, newest_first=newest_first)
        )

    async def memory_page(
        self,
        scope: str,
        cursor: str | None = None,
        limit: int = 500,
        *,
        kind: Kind | None = None,
        tags: Sequence[str] = (),
        newest_first: bool = False,
    ) -> tuple[list[Memory], str | None]:
        return await asyncio.to_thread(
            self._client.memory_page, scope, cursor, limit, kind=kind, tags=tags, newest_first=newest_first
        )

    async def count(self, scope: str, *, kind: Kind | None = None, tags: Sequence[str] = ()) -> int:
        return await asyncio.to_thread(self._client.count, scope, kind=kind, tags=tags)

    def scopes(self) -> AsyncIterator[str]:
        return _all_pages(self._client.scope_page)

    async def scope_page(self, cursor: str | None = None, limit: int = 500) -> tuple[list[str], str | None]:
        return await asyncio.to_thread(self._client.scope_page, cursor, limit)

    async def duplicates(self, scope: str, *, deadline: float = 30) -> list[list[Fact]]:
        wait = waiting.for_duplicates(self.store, arguments.scope(scope), Duplicates(deadline=deadline))
        return await wait.result_async()

    async def forget(self, scope: str, ids: Iterable[str]) -> int:
        return await asyncio.to_thread(self._client.forget, scope, ids)

    async def erase(self, scope: str) -> int:
        return await asyncio.to_thread(self._client.erase, scope)

    async def select(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> Selection:
        wait = waiting.for_turn(self.store, *checked_turn(scope, turn_id, message, options))
        return await wait.result_async()

    async def submit_turn(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> str:
        return await asyncio.to_thread(self._client.submit_turn, scope, message, turn_id=turn_id, **options)

    async def selection(self, scope: str, turn_id: str, timeout: float | None = None) -> Selection:
        wait = waiting.for_selection(self.store, arguments.scope(scope), arguments.turn_id(turn_id), timeout)
        return await wait.result_async()

    async def search(self, scope: str, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        return await waiting.for_search(self.store, *checked_search(scope, query, options)).result_async()

    async def ready(self) -> bool:
        return await asyncio.to_thread(self._client.ready)

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


@_documented_as(Importer)
class AsyncImporter:
    """`Importer` for asyncio."""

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
