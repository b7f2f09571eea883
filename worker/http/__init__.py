"""The HTTP API: `AsyncClient` for backends in other languages."""

from worker.http.app import create_app
from worker.http.server import listen, run

__all__ = ["create_app", "listen", "run"]
