"""The client that a backend uses."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self, TypedDict, TypeVar, Unpack

from recallq import arguments, waiting
from recallq.memories import Fact, Kind, Memory
from recallq.requests import Duplicates, Search, Turn
from recallq.results import SearchResult, Selection
from recallq.settings import Settings
from recallq.store import Store

T = TypeVar("T")
Memories = Iterable[Memory | Mapping[str, Any]]


class _Options(TypedDict, total=False):
    also: Sequence[str]
    tags: Sequence[str]
    max_tokens: int | None
    deadline: float
    explain: bool
    exhaustive: bool


class TurnOptions(_Options, total=False):
    """The keywords of `Client.select`, which describes them."""

    history: Sequence[object]
    limit: int | None
    fill: bool
    exclude: Sequence[str | tuple[str, str]]


class SearchOptions(_Options, total=False):
    """The keywords of `Client.search`, which describes them."""

    kinds: Sequence[Kind]
    limit: int
    rerank: bool
    unrestricted: bool


class Changes(TypedDict, total=False):
    """The keywords of `Client.update`: fields of a memory. None puts a field back to its default."""

    text: str
    name: str
    description: str
    title: str | None
    body: str | None
    examples: Sequence[str] | None
    tags: Sequence[str] | None
    metadata: Mapping[str, Any] | None
    pinned: bool | None
    sensitive: bool | None
    manual: bool | None
    replaces: Sequence[str] | None
    replaced_by: str | None
    created_at: datetime | str | None
    expires_at: datetime | str | None


class Client:
    """A connection to a deployment. Make one and share it: it is safe across threads and forks.

    `url` is the Redis that holds the memories, `broker_url` a separate one for Celery, and `prefix` starts
    every key. What is left out comes from the RECALLQ_* variables, or else suits `recallq up`.

    A scope names one user's or one workspace's memories. Every method raises `InvalidInput` for an argument
    that is malformed or past its limit, and `Unavailable` if Redis cannot be reached or is too full.
    """

    def __init__(self, url: str | None = None, *, broker_url: str | None = None, prefix: str | None = None):
        self.store = Store(Settings.from_env(redis_url=url, broker_url=broker_url, prefix=prefix))

    def remember(self, scope: str, memories: Memories, *, bulk: bool = False) -> list[str]:
        """Store all the memories or none, and return their ids. They may be records or dicts.

        A memory takes the place of the one with the same id, but stays `pinned` or `sensitive` unless it
        names that field. A fact that `replaces` a sensitive one is sensitive on the same terms. `bulk` leaves
        the embedding to the `bulk` queue, as for a large load.
        Raises `InvalidInput` if `replaces` names an unknown id or makes a circle.
        """
        scope, checked = arguments.scope(scope), arguments.memories(memories)
        if not checked:
            return []
        return self.store.memories.remember(scope, checked, "bulk" if bulk else "embed").ids

    def importer(self) -> "Importer":
        """An object that remembers batch after batch in bulk, and stops if the scope is erased meanwhile."""
        return Importer(self.store)

    def update(self, /, scope: str, id: str, **changes: Unpack[Changes]) -> Memory:
        """Change these fields of a memory in one step, keep the others, and return it.

        None puts a field back to its default: `replaced_by=None` restores a retired fact.
        Raises `UnknownMemory` if there is no such memory; it never creates one. Raises `InvalidInput` if
        `replaces` or a new `replaced_by` names an unknown id or makes a circle.
        """
        return self.store.memories.update(arguments.scope(scope), arguments.id(id), changes)

    def wait_embedded(self, scope: str, timeout: float | None = 60) -> None:
        """Wait until every memory of the scope has its vectors.

        Raises `NotEmbedded` after `timeout` seconds, or as soon as only parked memories are left.
        """
        waiting.for_vectors(self.store, arguments.scope(scope), timeout).result()

    def get(self, scope: str, id: str) -> Memory | None:
        """The memory with this id, even if it is retired, or None."""
        return self.store.memories.get(arguments.scope(scope), arguments.id(id))

    def memories(
        self, scope: str, *, kind: Kind | None = None, tags: Sequence[str] = (), newest_first: bool = False
    ) -> Iterator[Memory]:
        """Each memory of the scope once, retired facts included, oldest first. You may edit them meanwhile.

        - `kind`: only "fact", "skill" or "document".
        - `tags`: only memories with at least one of them.
        - `newest_first`: the other way round.
        """
        return _all_pages(partial(self.memory_page, scope, kind=kind, tags=tags, newest_first=newest_first))

    def memory_page(
        self,
        scope: str,
        cursor: str | None = None,
        limit: int = 500,
        *,
        kind: Kind | None = None,
        tags: Sequence[str] = (),
        newest_first: bool = False,
    ) -> tuple[list[Memory], str | None]:
        """At most `limit` of `memories`, and the cursor of the next page, which is None after the last.

        A page may be short or empty and still have a next one. Pass the same filters with each cursor.
        """
        return self.store.memories.page(
            arguments.scope(scope),
            arguments.cursor(cursor),
            arguments.limit(limit),
            kind=arguments.kind(kind),
            tags=arguments.tags(tags),
            newest_first=arguments.newest_first(newest_first),
        )

    def count(self, scope: str, *, kind: Kind | None = None, tags: Sequence[str] = ()) -> int:
        """How many memories `memories` would give with these filters."""
        return self.store.memories.count(
            arguments.scope(scope), kind=arguments.kind(kind), tags=arguments.tags(tags)
        )

    def scopes(self) -> Iterator[str]:
        """Every scope that holds a memory, in the order of their names."""
        return _all_pages(self.scope_page)

    def scope_page(self, cursor: str | None = None, limit: int = 500) -> tuple[list[str], str | None]:
        """At most `limit` of the scopes whose names come after `cursor`, and the next cursor or None."""
        return self.store.memories.scope_page(arguments.cursor(cursor), arguments.limit(limit))

    def duplicates(self, scope: str, *, deadline: float = 30) -> list[list[Fact]]:
        """Groups of facts that say nearly the same, to review. Nothing is changed.

        Raises `Overloaded` if too many searches wait, `NotEmbedded` if many facts still lack vectors, and
        `Unavailable` if no worker has finished within `deadline` seconds.
        """
        return waiting.for_duplicates(
            self.store, arguments.scope(scope), Duplicates(deadline=deadline)
        ).result()

    def forget(self, scope: str, ids: Iterable[str]) -> int:
        """Delete these memories and all that was derived from them. Returns how many existed."""
        scope, ids = arguments.scope(scope), arguments.ids(ids)
        self.store.postponed.drop(scope, ids)
        return self.store.memories.forget(scope, ids)

    def erase(self, scope: str) -> int:
        """Delete a scope with its memories and turns. Returns how many memories it held."""
        scope = arguments.scope(scope)
        self.store.postponed.drop(scope)
        return self.store.memories.erase(scope)

    def select(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> Selection:
        """The facts and skills that a user's message needs. `selection.prompt()` gives them as text.

        - `history`: the earlier messages, oldest first: the user's as strings, or chat messages.
        - `also`: further scopes, ranked together with the first.
        - `tags`: consider only memories with at least one of them.
        - `limit`, `max_tokens`: the most facts, and the most tokens of facts. Pinned ones do not count.
        - `fill`: go on below the threshold until the limit or the tokens are used.
        - `exclude`: what is in the prompt already, as ids, or as (scope, id) for another scope.
        - `deadline`: seconds until it returns, queue time included; 30 by default. If time runs out, the
          selection's status says so, and nothing is raised.
        - `turn_id`: makes a retry the same turn.
        - `explain`: report every candidate and its fate. `exhaustive`: score the whole shortlist.

        Raises `Overloaded` if too many turns wait, and `Conflict` if `turn_id` named another turn.
        """
        return waiting.for_turn(self.store, *checked_turn(scope, turn_id, message, options)).result()

    def submit_turn(
        self, scope: str, message: str, *, turn_id: str | None = None, **options: Unpack[TurnOptions]
    ) -> str:
        """The first half of `select`, with its options and errors: queue the turn, and return its id."""
        scope, turn_id, turn = checked_turn(scope, turn_id, message, options)
        self.store.jobs.submit(scope, turn_id, turn)
        return turn_id

    def selection(self, scope: str, turn_id: str, timeout: float | None = None) -> Selection:
        """The second half of `select`: wait for a turn. If `timeout` seconds pass first, it is `pending`.

        Raises `UnknownTurn` if the scope has no such turn, or no longer keeps it.
        """
        return waiting.for_selection(
            self.store, arguments.scope(scope), arguments.turn_id(turn_id), timeout
        ).result()

    def search(self, scope: str, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        """The passages, facts and skills that best answer a query.

        - `kinds`: which of "document", "fact" and "skill" to search; all by default.
        - `limit`: the most results of each kind; 10 by default. `max_tokens`: the most tokens of passages.
        - `rerank`: False stops before the reranker.
        - `unrestricted`: also give sensitive facts and manual skills, as for someone who manages the scope.
        - `also`, `tags`, `deadline`, `explain`, `exhaustive`: as in `select`.

        Raises `Overloaded` if too many searches wait.
        """
        return waiting.for_search(self.store, *checked_search(scope, query, options)).result()

    def ready(self) -> bool:
        """Whether a turn would be answered now."""
        return self.store.workers.ready()

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does the same."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Importer:
    """Remembers many batches in bulk. `replaced` counts the memories that had other text under their id."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._epochs: dict[str, str] = {}
        self.replaced = 0

    def remember(self, scope: str, memories: Memories) -> list[str]:
        """As `Client.remember`. Raises `Conflict` rather than refill a scope erased since the last batch."""
        scope, checked = arguments.scope(scope), arguments.memories(memories)
        if not checked:
            return []
        written = self._store.memories.remember(scope, checked, "bulk", self._epochs.get(scope))
        self._epochs[scope] = written.epoch
        self.replaced += written.replaced
        return written.ids


def checked_turn(
    scope: str, turn_id: str | None, message: str, options: Mapping[str, Any]
) -> tuple[str, str, Turn]:
    turn_id = uuid.uuid4().hex if turn_id is None else arguments.turn_id(turn_id)
    return arguments.scope(scope), turn_id, Turn(message=message, **options)


def checked_search(scope: str, query: str, options: Mapping[str, Any]) -> tuple[str, Search]:
    return arguments.scope(scope), Search(query=query, **options)


def _all_pages(page_after: Callable[[str | None], tuple[list[T], str | None]]) -> Iterator[T]:
    page, cursor = page_after(None)
    yield from page
    while cursor:
        page, cursor = page_after(cursor)
        yield from page
