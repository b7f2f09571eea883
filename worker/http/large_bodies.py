"""Answers a request with a large body in a child process.

Parsing and checking 50 MiB of JSON takes seconds, and holds the interpreter's lock even in a thread. The
child runs the same routes, so the answer is the same.
"""

import asyncio
from collections.abc import AsyncIterator, Callable

from anyio import BrokenWorkerProcess, CapacityLimiter, to_process
from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recallq.limits import KIB, MIB
from worker.http.problems import BODY_BYTES, TOO_LARGE, problem

# Each memory is checked in Python. A turn costs less for its size, and would hold a child while it waits.
_LARGE_BYTES = {"/v1/memories": 128 * KIB}
_OTHER_LARGE_BYTES = 2 * MIB
_CHILDREN = 2
_CHILD_DIED = (
    "the process that read this body died, perhaps for lack of memory; the request is safe to repeat"
)
_REQUEST_KEYS = ("type", "http_version", "method", "scheme", "path", "root_path", "query_string", "headers")


class LargeBodies:
    """`create_app` is pickled, and called in the child."""

    def __init__(self, app: ASGIApp, create_app: Callable[[], ASGIApp]) -> None:
        self._app, self._create_app = app, create_app
        self._children = CapacityLimiter(_CHILDREN)

    async def __call__(self, request: Scope, receive: Receive, send: Send) -> None:
        if request["type"] != "http" or request["method"] != "POST" or not request["path"].startswith("/v1/"):
            return await self._app(request, receive, send)
        try:
            body = await _read(Request(request, receive).stream())
        except ClientDisconnect:
            return None
        if body is None:
            return await problem(413, TOO_LARGE)(request, receive, send)
        if len(body) <= _LARGE_BYTES.get(request["path"], _OTHER_LARGE_BYTES):
            return await self._app(request, _receiving(body), send)
        return await self._answer_in_child(request, body, receive, send)

    async def _answer_in_child(self, request: Scope, body: bytes, receive: Receive, send: Send) -> None:
        copy = {key: request[key] for key in _REQUEST_KEYS}
        try:
            messages = await to_process.run_sync(
                _answer, self._create_app, copy, body, limiter=self._children
            )
        except BrokenWorkerProcess:
            await problem(503, _CHILD_DIED)(request, receive, send)
        else:
            for message in messages:
                await send(message)


async def _read(chunks: AsyncIterator[bytes]) -> bytes | None:
    """None as soon as the body is over the limit."""
    taken, size = [], 0
    async for chunk in chunks:
        taken.append(chunk)
        if (size := size + len(chunk)) > BODY_BYTES:
            return None
    return b"".join(taken)


def _receiving(body: bytes) -> Receive:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return receive


def _answer(create_app: Callable[[], ASGIApp], request: Scope, body: bytes) -> list[Message]:
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    async def run() -> None:
        await create_app()(request, _receiving(body), send)

    asyncio.run(run())
    return sent
