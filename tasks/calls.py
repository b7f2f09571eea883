"""Tasks for a backend that has only Celery. They take the client's arguments, as keywords."""

import inspect
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

import structlog

from recallq import arguments, waiting
from recallq.client import checked_search, checked_turn
from recallq.errors import InvalidInput, RecallqError, Unavailable
from recallq.requests import Duplicates
from recallq.store.postponed import Write
from tasks.turns import run_next_search, score_next_turn
from worker.jobs.postponed import store_or_postpone
from worker.runtime.app import WorkerTask

log = structlog.get_logger()

T = TypeVar("T")

_PATIENCE_SECONDS = 600


def _call(function: Callable[..., None]) -> Callable[..., None]:
    """Make a task of the function. Wrong arguments and our own errors become the task's result."""
    signature = inspect.signature(function)

    # A spawned child finds the task by its module and qualified name.
    @wraps(function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def run(task: WorkerTask, /, *args: Any, **kwargs: Any) -> None:
        try:
            _check_arguments(signature, (task, *args), kwargs)
            function(task, *args, **kwargs)
        except RecallqError as error:
            log.warning("call_failed", task=task.name, task_id=task.request.id, error=error)
            _reply(task, error)

    return run


@_call
def remember(task: WorkerTask, /, scope: str, memories: Any, *, bulk: bool = False) -> None:
    write = _write(task, method="remember", scope=arguments.scope(scope), bulk=bool(bulk))
    _through_outage(lambda: store_or_postpone(task.process.client, write, memories))


@_call
def update(task: WorkerTask, /, scope: str, id: str, **changes: Any) -> None:
    write = _write(task, method="update", scope=arguments.scope(scope))
    fields = {"id": arguments.id(id), **changes}
    _through_outage(lambda: store_or_postpone(task.process.client, write, [fields]))


@_call
def forget(task: WorkerTask, /, scope: str, ids: Any) -> None:
    _reply(task, _through_outage(lambda: task.process.client.forget(scope, ids)))


@_call
def erase(task: WorkerTask, /, scope: str) -> None:
    _reply(task, _through_outage(lambda: task.process.client.erase(scope)))


@_call
def count(task: WorkerTask, /, scope: str, *, kind: Any = None, tags: Any = ()) -> None:
    _reply(task, task.process.client.count(scope, kind=kind, tags=tags))


@_call
def get(task: WorkerTask, /, scope: str, id: str) -> None:
    _reply_with_text(task, [arguments.scope(scope)], lambda: task.process.client.get(scope, id))


@_call
def memories(
    task: WorkerTask,
    /,
    scope: str,
    *,
    cursor: str | None = None,
    limit: int = 100,
    kind: Any = None,
    tags: Any = (),
    newest_first: bool = False,
) -> None:
    def read() -> object:
        page, next_cursor = task.process.client.memory_page(
            scope, cursor, limit, kind=kind, tags=tags, newest_first=newest_first
        )
        return {"memories": page, "next_cursor": next_cursor}

    _reply_with_text(task, [arguments.scope(scope)], read)


@_call
def select(
    task: WorkerTask, /, scope: str, message: str, *, turn_id: str | None = None, **options: Any
) -> None:
    scope, turn_id, turn = checked_turn(scope, turn_id, message, options)
    _wait(task, waiting.for_turn(task.process.store, scope, turn_id, turn))

    def read() -> object:
        selection = task.process.client.selection(scope, turn_id)
        return dict(selection) | {"prompt": selection.prompt()}

    _reply_with_text(task, [scope, *turn.also], read)


@_call
def search(task: WorkerTask, /, scope: str, query: str, **options: Any) -> None:
    scope, request = checked_search(scope, query, options)
    store, job = task.process.store, uuid.uuid4().hex
    _reply_with_text(
        task,
        [scope, *request.also],
        lambda: _wait(task, waiting.for_search(store, scope, request, job)),
    )


@_call
def duplicates(task: WorkerTask, /, scope: str, *, deadline: float = 30) -> None:
    scope, request = arguments.scope(scope), Duplicates(deadline=deadline)
    store, job = task.process.store, uuid.uuid4().hex
    _reply_with_text(task, [scope], lambda: _wait(task, waiting.for_duplicates(store, scope, request, job)))


def _check_arguments(signature: inspect.Signature, args: Any, kwargs: Any) -> None:
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InvalidInput(str(error)) from None


def _write(task: WorkerTask, **fields: Any) -> Write:
    return Write(task_id=task.request.id, wants_result=not task.request.ignore_result, **fields)


def _through_outage(write: Callable[[], T]) -> T:
    """Wait while Redis is down. The worker could do nothing else, and the writes keep their order."""
    until = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < until:
        with suppress(Unavailable):
            return write()
        time.sleep(0.5)
    return write()


def _wait(task: WorkerTask, wait: waiting.Wait[T]) -> T:
    """This may be the queue's only worker, so it works the queue while it waits for its own job."""
    process = task.process
    work = {"rerank": score_next_turn, "search": run_next_search}.get(process.queue)
    return wait.result(meanwhile=lambda: bool(work and work(process)))


def _reply(task: WorkerTask, result: int | RecallqError) -> None:
    if not task.request.ignore_result:
        task.process.store.celery_results.send(task.request.id, result)


def _reply_with_text(task: WorkerTask, scopes: list[str], read: Callable[[], object]) -> None:
    task.process.store.celery_results.send_text(task.request.id, scopes, read)
