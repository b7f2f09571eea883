"""MCP over HTTP, at `/mcp?scope=S&also=T`. Whoever configures the connection writes that URL."""

from typing import Any

from fastapi import Request
from mcp.server.mcpserver import Context
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from recallq import AsyncClient
from recallq.errors import InvalidInput
from worker.http.queries import require_known
from worker.mcp import Scopes, create_server


class McpEndpoint:
    """An ASGI application. It serves while `running()` is entered, and keeps nothing between requests."""

    def __init__(self, client: AsyncClient) -> None:
        server = create_server(client, _scopes_of)
        self._app = server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            # A page that rebinds its host name to this server still lacks the token.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self.running = server.session_manager.run

    async def __call__(self, connection: Scope, receive: Receive, send: Send) -> None:
        request = Request(connection)
        query = request.query_params
        require_known(query, once={"scope"}, repeated={"also"})
        if "scope" not in query:
            raise InvalidInput("say whose memories these are in the URL: /mcp?scope=NAME")
        request.state.scopes = Scopes(scope=query["scope"], also=tuple(query.getlist("also")))
        await self._app(connection, receive, send)


def _scopes_of(context: Context[Any, Any]) -> Scopes:
    request: Any = context.request_context.request
    scopes: Scopes = request.state.scopes
    return scopes
