"""The checks that run before routing, and before a byte of the body is read."""

import hmac
from urllib.parse import unquote_to_bytes

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from worker.http.problems import BODY_BYTES, TOO_LARGE, problem

OPEN_PATH = "/v1/health"


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, request: Scope, receive: Receive, send: Send) -> None:
        refusal = self._check(request) if request["type"] == "http" else None
        await (refusal or self._app)(request, receive, send)

    def _check(self, request: Scope) -> Response | None:
        headers = Headers(scope=request)
        if request["path"] != OPEN_PATH and not self._is_authorised(headers):
            return problem(401, "send the server's RECALLQ_API_TOKEN as `Authorization: Bearer TOKEN`")
        if int(headers.get("content-length", 0)) > BODY_BYTES:
            return problem(413, TOO_LARGE)
        try:
            unquote_to_bytes(request["query_string"]).decode()
        except UnicodeDecodeError:
            # Starlette would replace the bad bytes, and two scopes could become one.
            return problem(422, "the query must be percent-encoded UTF-8")
        return None

    def _is_authorised(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return (
            hmac.compare_digest(token.strip().encode("latin-1"), self._token) and scheme.lower() == "bearer"
        )
