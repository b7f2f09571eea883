"""Every failure as one shape of reply, which names the cause and never quotes a text."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from recallq import limits
from recallq.errors import (
    Conflict,
    InvalidInput,
    NotEmbedded,
    Overloaded,
    RecallqError,
    Unavailable,
    UnknownMemory,
    UnknownTurn,
)
from recallq.fields import Record, describe

BODY_BYTES = limits.BATCH_BYTES
TOO_LARGE = f"the body is over the limit of {BODY_BYTES:,} bytes; send fewer memories at a time"

_CODES = {
    401: "unauthorized",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid_input",
    429: "overloaded",
    500: "internal",
    503: "unavailable",
}
_STATUSES = {
    InvalidInput: 422,
    UnknownMemory: 404,
    UnknownTurn: 404,
    Conflict: 409,
    Overloaded: 429,
    NotEmbedded: 503,
    Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_LONGEST_MESSAGE = 1000


class Problem(Record):
    code: str
    message: str


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # A message may name an unknown key, which can be anything.
    message = message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
    body = Problem(code=_CODES[status], message=message).model_dump_json()
    return Response(body, status, headers or _HEADERS.get(status), "application/json")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": HTTPStatus(status).phrase} for status in statuses}


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(RecallqError)
    async def refuse(request: Request, error: RecallqError) -> Response:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        return problem(status, str(error))

    @app.exception_handler(RequestValidationError)
    async def refuse_fields(request: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return problem(422, "the body must be sent with `Content-Type: application/json`")
        return problem(422, describe(error.errors()))

    @app.exception_handler(HTTPException)
    async def refuse_request(request: Request, error: HTTPException) -> Response:
        if error.status_code == 400:
            return problem(422, "the body is not JSON in UTF-8, or nests too deeply")
        if error.status_code == 405 and (methods := app.openapi()["paths"].get(request.url.path)):
            # Starlette would name only those of the path's first route.
            return problem(405, error.detail, {"Allow": ", ".join(methods).upper()})
        return problem(
            error.status_code, TOO_LARGE if error.status_code == 413 else error.detail, error.headers
        )
