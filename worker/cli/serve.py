"""Commands that serve other programs: over HTTP, and over MCP."""

from typing import Annotated

import typer

from recallq.errors import InvalidInput
from worker.cli.scopes import Also


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve the HTTP API, MCP and the inspector to callers who hold the token in RECALLQ_API_TOKEN."""
    from recallq.settings import Settings

    secret = Settings.from_env().api_token
    if not (token := secret and secret.get_secret_value().strip()):
        raise InvalidInput("RECALLQ_API_TOKEN is not set; make one with `openssl rand -hex 32`")

    from worker.http import create_app, listen, run

    app = create_app(token)
    with listen(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        url = f"http://{address}:{listener.getsockname()[1]}"
        print(
            f"recallq is serving {url}\nOpen it for the inspector. The API is at /v1, and MCP at /mcp.",
            flush=True,
        )
        run(app, listener)


def mcp(
    scope: Annotated[str, typer.Option(help="Whose memories the assistant reads and writes.")],
    also: Also = None,
) -> None:
    """Give an assistant a scope's memories as MCP tools, on standard input and output."""
    from recallq import AsyncClient
    from worker.mcp import Scopes, create_server

    scopes = Scopes(scope=scope, also=tuple(also or ()))
    create_server(AsyncClient(), lambda _: scopes).run()
