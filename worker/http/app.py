"""The ASGI application and its OpenAPI description."""

from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.routing import Route

from recallq import AsyncClient
from worker.http.gate import Gate
from worker.http.large_bodies import LargeBodies
from worker.http.problems import handle_errors
from worker.http.routes import router
from worker.inspector import InspectorFiles


def create_app(token: str, redis_url: str | None = None) -> FastAPI:
    """The API, MCP and the inspector. Other settings come from the environment."""
    from worker.http.mcp import McpEndpoint  # The children of `LargeBodies` start faster without the SDK.

    client = AsyncClient(redis_url)
    mcp = McpEndpoint(client)
    app = _api(client, lifespan=lambda _: mcp.running())
    app.router.routes.append(Route("/mcp", mcp))
    app.add_middleware(LargeBodies, create_app=partial(_api_in_child, redis_url))
    app.add_middleware(Gate, token=token)
    app.add_middleware(InspectorFiles)  # The page itself holds no memories, and asks for the token.
    _complete_description(app)
    return app


def _api(client: AsyncClient, **options: Any) -> FastAPI:
    app = FastAPI(
        title="recallq",
        version=version("recallq"),
        docs_url=None,  # Both pages run scripts from a third party.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"logs": False},  # They would record failed requests.
        **options,
    )
    app.state.client = client
    app.include_router(router)
    handle_errors(app)
    return app


@cache
def _api_in_child(redis_url: str | None) -> FastAPI:
    return _api(AsyncClient(redis_url))


def _complete_description(app: FastAPI) -> None:
    """Add what FastAPI cannot see: the token, null as a default, and that only a fact may omit `kind`."""
    description = app.openapi()  # FastAPI keeps and serves this very dictionary.
    description["security"] = [{"token": []}]
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for title, schema in description["components"]["schemas"].items():
        if schema.get("properties", {}).get("kind", {}).get("const") in ("skill", "document"):
            schema["required"].append("kind")
        if title.endswith("Request") or title.removesuffix("-Input") in ("Fact", "Skill", "Document"):
            for name in schema["properties"].keys() - schema["required"]:
                schema["properties"][name] = {"anyOf": [schema["properties"][name], {"type": "null"}]}
