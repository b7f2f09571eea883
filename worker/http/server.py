"""Serve the application on a socket."""

import socket

import uvicorn
from fastapi import FastAPI

from recallq.errors import InvalidInput


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on {host}:{port}: {error.strerror}; pass --host or --port"
        ) from None
    # asyncio sets this only on sockets of its own making. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        app,
        access_log=False,  # Queries hold scopes and ids.
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_keep_alive=75,  # longer than a proxy keeps an idle connection
        timeout_graceful_shutdown=10,
    )
    uvicorn.Server(config).run([listener])
