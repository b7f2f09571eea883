"""Tasks for a backend that has only Celery. They take the client's arguments, as keywords."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import structlog

from recallq.errors import InvalidInput, RecallqError, Unavailable
from tasks.turns import score_next_turn
from worker.runtime.app import WorkerTask

log = structlog.get_logger()

_PATIENCE_SECONDS = 600


def remember(task: WorkerTask, /, *args: Any, **kwargs: Any) -> None:
    with _reporting_errors(task):
        _reply(task, len(_write(task.process.client.remember, args, kwargs)))


def forget(task: WorkerTask, /, *args: Any, **kwargs: Any) -> None:
    with _reporting_errors(task):
        _reply(task, _write(task.process.client.forget, args, kwargs))


def select(task: WorkerTask, /, scope: str = "", *args: Any, **kwargs: Any) -> None:
    process, client = task.process, task.process.client
    with _reporting_errors(task):
        turn_id = _call(client.submit_turn, (scope, *args), kwargs)
        # This may be the only rerank worker, so it scores turns while it waits for its own.
        pause = 0.0
        while client.selection(scope, turn_id, pause).status == "pending":
            pause = 0 if process.queue == "rerank" and score_next_turn(process) else 0.1
        process.store.celery_results.send_selection(
            task.request.id, scope, lambda: client.selection(scope, turn_id)
        )


def _call(method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        inspect.signature(method).bind(*args, **kwargs)
    except TypeError as error:
        raise InvalidInput(str(error)) from None
    return method(*args, **kwargs)


def _write(method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Wait out a Redis that is down or full. It could not take the task back, and order would be lost."""
    until = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < until:
        with suppress(Unavailable):
            return _call(method, args, kwargs)
        time.sleep(0.5)
    return _call(method, args, kwargs)


def _reply(task: WorkerTask, result: int | RecallqError) -> None:
    if not task.request.ignore_result:
        task.process.store.celery_results.send(task.request.id, result)


@contextmanager
def _reporting_errors(task: WorkerTask) -> Iterator[None]:
    try:
        yield
    except RecallqError as error:
        log.warning("call_failed", task=task.name, task_id=task.request.id, error=error)
        _reply(task, error)
