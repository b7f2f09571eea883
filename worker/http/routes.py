"""One route for each method of the client.

Scopes and ids travel in the body or the query, never in the path: clients and proxies rewrite `..`,
`//` and `%2F` there.
"""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from recallq import AsyncClient, fields, limits
from recallq.errors import Unavailable
from recallq.memories import Kind, Memory
from recallq.results import SearchResult, Selection
from recallq.store import Store
from worker.http import bodies
from worker.http.problems import documented
from worker.http.queries import refuse_unknown
from worker.operations.overview import read_overview
from worker.switching.progress import progress

router = APIRouter(
    prefix="/v1", responses=documented(401, 413, 422, 503), dependencies=[Depends(refuse_unknown)]
)


async def _client_of(request: Request) -> AsyncClient:
    client: AsyncClient = request.app.state.client
    return client


Client = Annotated[AsyncClient, Depends(_client_of)]
Name = Annotated[str, Query(min_length=1, max_length=limits.NAME_BYTES)]
_AFTER = "The `next_cursor` of the page before."
MemoryCursor = Annotated[str | None, Query(pattern=r"^[0-9]{50}$", description=_AFTER)]
ScopeCursor = Annotated[str | None, Query(min_length=1, max_length=limits.NAME_BYTES, description=_AFTER)]
Tags = Annotated[
    tuple[fields.Name, ...], Query(max_length=limits.TAGS, description="Any of these. Repeat it.")
]
PageSize = Annotated[int, Query(ge=1, le=limits.PAGE)]
Seconds = Annotated[float, Query(ge=0, le=limits.DEADLINE_SECONDS)]


@router.post("/memories", responses=documented(409))
async def remember(client: Client, request: bodies.RememberRequest) -> bodies.Remembered:
    """Store memories, all or none. One with the id of an earlier memory takes its place."""
    return bodies.Remembered(ids=await client.remember(request.scope, request.memories, bulk=request.bulk))


@router.get("/memories")
async def list_memories(
    client: Client,
    scope: Name,
    cursor: MemoryCursor = None,
    limit: PageSize = 100,
    kind: Kind | None = None,
    tags: Tags = (),
    newest_first: bool = False,
) -> bodies.MemoryPage:
    """A page of a scope's memories. The last page has no `next_cursor`."""
    memories, next_cursor = await client.memory_page(
        scope, cursor, limit, kind=kind, tags=tags, newest_first=newest_first
    )
    return bodies.MemoryPage(memories=memories, next_cursor=next_cursor)


@router.get("/memory", responses=documented(404))
async def get_memory(client: Client, scope: Name, id: Name) -> Memory:
    """One memory."""
    if (memory := await client.get(scope, id)) is None:
        raise HTTPException(404, "the scope has no memory with this id")
    return memory


@router.get("/count")
async def count(client: Client, scope: Name, kind: Kind | None = None, tags: Tags = ()) -> bodies.Counted:
    """How many memories a listing with these filters has."""
    return bodies.Counted(count=await client.count(scope, kind=kind, tags=tags))


@router.post("/update", responses=documented(404, 409))
async def update(client: Client, request: bodies.UpdateRequest) -> Memory:
    """Change some fields of a memory, and keep the others. It never creates one."""
    return await client.update(request.scope, request.id, **request.changes)


@router.post("/duplicates", responses=documented(404, 429))
async def duplicates(client: Client, request: bodies.DuplicatesRequest) -> bodies.Groups:
    """Groups of facts that say nearly the same."""
    return bodies.Groups(groups=await client.duplicates(**dict(request)))


@router.post("/forget")
async def forget(client: Client, request: bodies.ForgetRequest) -> bodies.Forgotten:
    """Delete memories, and count those that existed."""
    return bodies.Forgotten(forgotten=await client.forget(request.scope, request.ids))


@router.post("/erase")
async def erase(client: Client, request: bodies.Scoped) -> bodies.Erased:
    """Delete a whole scope, and count its memories."""
    return bodies.Erased(erased=await client.erase(request.scope))


@router.get("/scopes")
async def list_scopes(client: Client, cursor: ScopeCursor = None, limit: PageSize = 100) -> bodies.ScopePage:
    """A page of the scopes that hold memories. The last page has no `next_cursor`."""
    scopes, next_cursor = await client.scope_page(cursor=cursor, limit=limit)
    return bodies.ScopePage(scopes=scopes, next_cursor=next_cursor)


@router.post("/select", responses=documented(404, 409, 429))
async def select(client: Client, request: bodies.TurnRequest) -> bodies.SelectionWithPrompt:
    """Submit a turn and wait for its selection, until its deadline at the latest."""
    return _with_prompt(await client.select(**dict(request)))


@router.post("/turns", status_code=202, responses=documented(409, 429))
async def submit_turn(client: Client, request: bodies.TurnRequest) -> bodies.Submitted:
    """Submit a turn without waiting."""
    return bodies.Submitted(turn_id=await client.submit_turn(**dict(request)))


@router.get("/selection", responses=documented(404))
async def get_selection(
    client: Client, scope: Name, turn_id: Name, timeout: Seconds = 0
) -> bodies.SelectionWithPrompt:
    """A turn's selection as soon as it is final, or status `pending` after `timeout` seconds."""
    return _with_prompt(await client.selection(scope, turn_id, timeout=timeout))


@router.post("/search", responses=documented(404, 429))
async def search(client: Client, request: bodies.SearchRequest) -> SearchResult:
    """Find the passages, facts and skills that best answer a query."""
    return await client.search(**dict(request))


@router.get("/health", openapi_extra={"security": []})
async def health() -> bodies.Health:
    """Whether this server is up. It needs no token, and does not touch Redis."""
    return bodies.Health(status="ok")


@router.get("/ready")
async def ready(client: Client) -> bodies.Health:
    """Whether a turn would be answered."""
    if cause := await asyncio.to_thread(client.store.workers.why_not_ready):
        raise Unavailable(cause)
    return bodies.Health(status="ready")


@router.get("/status")
async def status(client: Client) -> bodies.Status:
    """The workers, queues, latency and parked work, and how far a switch is."""
    return await asyncio.to_thread(_status, client.store)


def _status(store: Store) -> bodies.Status:
    overview = read_overview(store)
    return bodies.Status(
        overview=overview,
        switch=progress(store) if "building" in overview.revisions else None,
        parked=store.vectors.parked() if overview.parked else [],
    )


def _with_prompt(selection: Selection) -> bodies.SelectionWithPrompt:
    return bodies.SelectionWithPrompt.model_construct(**dict(selection))
