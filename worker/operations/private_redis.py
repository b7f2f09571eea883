"""The Redis that `recallq up` runs: on a socket that only its owner can open, synced before each reply."""

import re
import shutil
import subprocess
from pathlib import Path

from recallq.errors import Unavailable
from recallq.store.connection import GET_REDIS_7

_LONGEST_SOCKET_PATH = 103  # bytes, on macOS; Linux allows four more


def command(socket: Path) -> list[str]:
    """The command line of a server that keeps its files beside the socket. Creates that folder."""
    program = _program()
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


def last_complaint(socket: Path) -> str:
    """The last warning in the server's log, which names the cause when it has stopped by itself."""
    path = socket.with_name("redis.log")
    warnings = re.findall(r" # (.*)", path.read_text(errors="replace")) if path.exists() else []
    return f"{path} ends with: {warnings[-1]}" if warnings else f"see {path}"


def _program() -> str:
    """The first server on PATH that is new enough. An older one must not touch a newer one's files."""
    found = [path for name in ("redis-server", "valkey-server") if (path := shutil.which(name))]
    if not found:
        raise Unavailable(
            "neither redis-server nor valkey-server is on PATH; install one with "
            "`sudo apt-get install redis-server` or `brew install redis`, or set RECALLQ_REDIS_URL"
        )
    for path in found:
        banner = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        if not (old := re.search(r" v=([1-6]\.\S+)", banner)):
            return path
        refusal = f"{path} is version {old[1]}; {GET_REDIS_7}"
    raise Unavailable(refusal)
