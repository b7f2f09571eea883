"""The Redis that `recallq up` runs: on a socket that only its owner can open, synced before each reply."""

import shutil
from pathlib import Path

from recallq.errors import Unavailable

_LONGEST_SOCKET_PATH = 103  # bytes, on macOS; Linux allows four more


def command(socket: Path) -> list[str]:
    """The command line of a server that keeps its files beside the socket. Creates that folder."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        raise Unavailable(
            "neither redis-server nor valkey-server is on PATH; install one with "
            "`sudo apt-get install redis-server` or `brew install redis`, or set RECALLQ_REDIS_URL"
        )
    if len(bytes(socket)) > _LONGEST_SOCKET_PATH:
        raise Unavailable(f"{socket} is too long for a Unix socket; set RECALLQ_DATA_DIR to a shorter path")
    socket.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    options = {
        "port": "0",
        "unixsocket": str(socket),
        "unixsocketperm": "600",
        "dir": str(socket.parent),
        "logfile": "redis.log",
        "appendonly": "yes",
        "appendfsync": "always",
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    return [program, *(part for name, value in options.items() for part in (f"--{name}", value))]
