"""The HTTP API."""

from typing import Annotated

import typer

from recallq.errors import InvalidInput


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve the HTTP API to callers who hold the token in RECALLQ_API_TOKEN."""
    from recallq import AsyncClient
    from recallq.settings import Settings

    secret = Settings.from_env().api_token
    if not (token := secret and secret.get_secret_value().strip()):
        raise InvalidInput("RECALLQ_API_TOKEN is not set; make one with `openssl rand -hex 32`")

    from worker.http import create_app, listen, run

    app = create_app(AsyncClient(), token)
    with listen(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        print(f"recallq is serving http://{address}:{listener.getsockname()[1]}", flush=True)
        run(app, listener)
