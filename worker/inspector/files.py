"""Serve the page and its files. They hold no data, so they need no token: the page asks for it."""

from importlib import resources

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

# By suffix. `mimetypes` reads the system's table, and a module with another type does not run.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # With the next line: no string can be parsed as markup.
    "trusted-types 'none'",
]
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # Modules of two releases must not meet.
}


class InspectorFiles:
    """Middleware that answers for `/` and `/inspector/FILE`, and passes every other request on."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._files: dict[str, tuple[bytes, str]] = {}
        for file in resources.files("worker.inspector").joinpath("static").iterdir():
            if media_type := _TYPES.get(file.name.rpartition(".")[2]):
                path = "/" if file.name == "index.html" else f"/inspector/{file.name}"
                self._files[path] = file.read_bytes(), media_type

    async def __call__(self, request: Scope, receive: Receive, send: Send) -> None:
        if request.get("method") in ("GET", "HEAD") and request["path"] in self._files:
            content, media_type = self._files[request["path"]]
            await Response(content, headers=_HEADERS, media_type=media_type)(request, receive, send)
        else:
            await self._app(request, receive, send)
