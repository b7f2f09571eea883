"""The client that a backend uses."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Self, TypedDict, TypeVar, Unpack

from recallq import arguments, waiting
from recallq.memories import Memory
from recallq.requests import Search, Turn
from recallq.results import SearchResult, Selection
from recallq.settings import Settings
from recallq.store import Store
from recallq.store.jobs import job_id
from recallq.store.memories import Written
from recallq.store.wakeups import Queue

T = TypeVar("T")
Memories = Iterable[Memory | Mapping[str, Any]]


class _Options(TypedDict, total=False):
    deadline: float
    tags: Sequence[str]
    explain: bool
    exhaustive: bool


class TurnOptions(_Options, total=False):
    history: Sequence[str]


class SearchOptions(_Options, total=False):
    limit: int
    max_tokens: int | None
    rerank: bool


class Client:
    """Safe to share across threads and forks. Arguments that are left out come from RECALLQ_* variables."""

    def __init__(self, url: str | None = None, *, broker_url: str | None = None, prefix: str | None = None):
        self.store = Store(Settings.from_env(redis_url=url, broker_url=broker_url, prefix=prefix))

    def remember(self, scope: str, memories: Memories, *, bulk: bool = False) -> list[str]:
        """Store all the memories or none, replacing those with the same ids, and return the ids."""
        return _remember(self.store, scope, memories, "bulk" if bulk else "embed")[0]

    def importer(self) -> "Importer":
        return Importer(self.store)

    def wait_embedded(self, scope: str, timeout: float | None = 60) -> None:
        """Wait until every memory of the scope has its vectors, or raise `NotEmbedded`."""
        self._wait(waiting.for_vectors(self.store, scope, timeout))

    def get(self, scope: str, id: str) -> Memory | None:
        return self.store.memories.get(arguments.scope(scope), arguments.id(id))

    def memories(self, scope: str) -> Iterator[Memory]:
        """Every memory, oldest write first. One that is edited meanwhile may come twice."""
        return _all_pages(partial(self.memory_page, scope))

    def memory_page(
        self, scope: str, cursor: str | None = None, limit: int = 500
    ) -> tuple[list[Memory], str | None]:
        """Some memories, and the cursor of the next page if there is one."""
        return self.store.memories.page(
            arguments.scope(scope), arguments.cursor(cursor), arguments.limit(limit)
        )

    def scopes(self) -> Iterator[str]:
        """Every scope that holds a memory."""
        return _all_pages(self.scope_page)

    def scope_page(self, cursor: str | None = None, limit: int = 500) -> tuple[list[str], str | None]:
        return self.store.memories.scope_page(arguments.cursor(cursor), arguments.limit(limit))

    def forget(self, scope: str, ids: Iterable[str]) -> int:
        """Delete these memories and all that was derived from them. Returns how many existed."""
        return self.store.memories.forget(arguments.scope(scope), arguments.ids(ids))

    def erase(self, scope: str) -> int:
        """Delete a scope with its memories and turns. Returns how many memories it held."""
        return self.store.memories.erase(arguments.scope(scope))

    def submit_turn(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> str:
        """Queue a turn and return its id. Submitting it again under the same `turn_id` is the same turn."""
        scope, turn_id = (
            arguments.scope(scope),
            uuid.uuid4().hex if turn_id is None else arguments.turn_id(turn_id),
        )
        self.store.jobs.submit(scope, turn_id, Turn(message=message, **dict[str, Any](options)))
        return turn_id

    def selection(self, scope: str, turn_id: str, timeout: float | None = None) -> Selection:
        """Wait for a turn's final status. If `timeout` passes before its deadline, it is `pending`."""
        scope, turn_id = arguments.scope(scope), arguments.turn_id(turn_id)
        wait = waiting.for_job(self.store, scope, turn_id, timeout)
        return self._wait(wait, job_id(scope, turn_id)).selection(turn_id)

    def select(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> Selection:
        """Submit a turn and wait for its selection."""
        return self.selection(scope, self.submit_turn(scope, message, turn_id=turn_id, **options))

    def search(self, scope: str, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        """Find the passages of the scope's documents that answer the query."""
        turn_id = submit_search(self.store, scope, query, options)
        return self._wait(
            waiting.for_job(self.store, scope, turn_id, None), job_id(scope, turn_id)
        ).search_result()

    def ready(self) -> bool:
        """Whether a worker would answer a turn now."""
        return self.store.workers.ready()

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, wait: waiting.Wait[T], job: str | None = None) -> T:
        finished = threading.Event()
        with self.store.listener.watching(job, finished.set) if job else nullcontext():
            while not isinstance(pause := waiting.step(wait), tuple):
                finished.wait(pause)
                finished.clear()
        return pause[0]


class Importer:
    """Remembers in bulk, and stops with `Conflict` rather than refill a scope that was erased meanwhile."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._epochs: dict[str, str] = {}
        self.replaced = 0  # memories that had other text under the same id

    def remember(self, scope: str, memories: Memories) -> list[str]:
        ids, written = _remember(self._store, scope, memories, "bulk", self._epochs.get(scope))
        if written:
            self._epochs[scope] = written.epoch
            self.replaced += written.replaced
        return ids


def _remember(
    store: Store, scope: str, memories: Memories, queue: Queue, epoch: str | None = None
) -> tuple[list[str], Written | None]:
    scope = arguments.scope(scope)
    if not (checked := arguments.memories(memories)):
        return [], None
    written = store.memories.remember(scope, checked, queue, epoch)
    store.wakeups.send(queue)
    return [memory.id for memory in checked], written


def submit_search(store: Store, scope: str, query: str, options: SearchOptions) -> str:
    turn_id = uuid.uuid4().hex
    store.jobs.submit(arguments.scope(scope), turn_id, Search(query=query, **dict[str, Any](options)))
    return turn_id


def _all_pages(page_after: Callable[[str | None], tuple[list[T], str | None]]) -> Iterator[T]:
    page, cursor = page_after(None)
    yield from page
    while cursor:
        page, cursor = page_after(cursor)
        yield from page
