"""Tasks for a backend that has only Celery. They take the client's arguments, as keywords."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import structlog
from celery import Task

from recallq.client import Client
from recallq.errors import InvalidInput, RecallqError, Unavailable
from tasks.turns import score_next_turn
from worker.app import app
from worker.node import Node

log = structlog.get_logger()

_RETRIES = 60
_RETRY_SECONDS = 10


@app.task(name="recallq.remember", bind=True, shared=False)
def remember(task: Task, *args: Any, **kwargs: Any) -> None:
    with _reporting_errors(task, retry=True):
        _reply(task, len(_call("remember", args, kwargs)))


@app.task(name="recallq.forget", bind=True, shared=False)
def forget(task: Task, *args: Any, **kwargs: Any) -> None:
    with _reporting_errors(task, retry=True):
        _reply(task, _call("forget", args, kwargs))


@app.task(name="recallq.select", bind=True, shared=False)
def select(task: Task, scope: str = "", *args: Any, **kwargs: Any) -> None:
    node, client = Node.current, _client()
    with _reporting_errors(task, retry=False):
        turn_id = _call("submit_turn", (scope, *args), kwargs)
        # This may be the only rerank worker, so it scores turns while it waits for its own.
        pause = 0.0
        while client.selection(scope, turn_id, pause).status == "pending":
            pause = 0 if node.queue == "rerank" and score_next_turn(node) else 0.1
        node.store.replies.send_selection(task.request.id, scope, lambda: client.selection(scope, turn_id))


@cache
def _client() -> Client:
    return Client()


def _call(method: str, args: Any, kwargs: Any) -> Any:
    function = getattr(_client(), method)
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise InvalidInput(str(error)) from None
    return function(*args, **kwargs)


def _reply(task: Task, result: int | RecallqError) -> None:
    if not task.request.ignore_result:
        Node.current.store.replies.send(task.request.id, result)


@contextmanager
def _reporting_errors(task: Task, *, retry: bool) -> Iterator[None]:
    try:
        yield
    except RecallqError as error:
        log.warning("call_failed", task=task.name, task_id=task.request.id, error=error)
        if retry and isinstance(error, Unavailable) and task.request.retries < _RETRIES:
            raise task.retry(countdown=_RETRY_SECONDS, max_retries=_RETRIES) from None
        _reply(task, error)
