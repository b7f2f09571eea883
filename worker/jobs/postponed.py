"""Celery's writes: stored at once if Redis has room, and otherwise later, in each scope's order."""

from contextlib import suppress
from functools import partial

import structlog

from recallq import arguments
from recallq.client import Client
from recallq.errors import Overloaded, RecallqError, Unavailable
from recallq.limits import MIB
from recallq.store.postponed import Fields, Write

log = structlog.get_logger()

# Waiting writes take from the room that is kept for turns.
_SHARE_OF_MAXMEMORY = 0.02
_LEAST_BYTES = MIB


def store_or_postpone(client: Client, write: Write, memories: list[Fields]) -> None:
    """Raises `Unavailable` only if Redis is down, and `Overloaded` if too much waits for room already."""
    store = client.store
    if not store.postponed.count(write.scope):
        with suppress(Unavailable):
            return _store(client, write, memories)
    room = max(_LEAST_BYTES, int(store.server_info().get("maxmemory", 0) * _SHARE_OF_MAXMEMORY))
    if not store.postponed.add(write, list(zip(_ids(write, memories), memories, strict=True)), room):
        raise Overloaded("Redis is full, and too many writes wait for room already; this one was not stored")
    log.warning("write_postponed", task_id=write.task_id)
    return None


def store_postponed(client: Client) -> None:
    """Store the writes that wait, as far as there is room."""
    held_back: set[str] = set()
    bulk_fits = True  # Bulk writes are refused sooner than others, and must not keep those waiting.
    for write in client.store.postponed.waiting():
        if write.scope in held_back or (write.bulk and not bulk_fits):
            held_back.add(write.scope)
            continue
        try:
            if not client.store.postponed.finish(write, partial(_store, client, waited=True)):
                return
        except Unavailable:
            if not write.bulk:
                return
            held_back.add(write.scope)
            bulk_fits = False


def _ids(write: Write, memories: list[Fields]) -> list[str]:
    if write.method == "update":
        return [fields["id"] for fields in memories]
    return [memory.id for memory in arguments.memories(memories)]


def _store(client: Client, write: Write, memories: list[Fields], *, waited: bool = False) -> None:
    result: int | RecallqError
    try:
        if waited:
            _skip_forgotten(client, write, memories)
        if write.method == "remember":
            result = len(client.remember(write.scope, memories, bulk=write.bulk))
        else:
            result = len([client.update(write.scope, **fields) for fields in memories])
    except Unavailable:
        raise
    except RecallqError as error:
        log.warning("call_failed", task=f"recallq.{write.method}", task_id=write.task_id, error=error)
        result = error
    if write.wants_result:
        client.store.celery_results.send(write.task_id, result)


def _skip_forgotten(client: Client, write: Write, memories: list[Fields]) -> None:
    """A fact that the write replaces may have been forgotten while it waited, which must not make it fail."""
    written = set(_ids(write, memories))
    for fields in memories:
        if replaces := fields.get("replaces"):
            fields["replaces"] = [
                id for id in arguments.ids(replaces) if id in written or client.get(write.scope, id)
            ]
