"""The ASGI application and its OpenAPI description."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from recallq import AsyncClient
from worker.http.gate import Gate
from worker.http.problems import BODY_BYTES, handle_errors
from worker.http.routes import router


def create_app(client: AsyncClient, token: str) -> FastAPI:
    app = FastAPI(
        title="recallq",
        version=version("recallq"),
        docs_url=None,  # Both pages run scripts from a third party.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"logs": False},  # They would record failed requests.
    )
    app.state.client = client
    app.include_router(router)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=BODY_BYTES)  # for bodies of unstated length
    app.add_middleware(Gate, token=token)
    handle_errors(app)
    _complete_description(app)
    return app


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
