"""A proxy between each worker and Redis, so that a fault can strike at an exact moment."""

import json
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hiredis

Command = tuple[bytes, ...]

_CHUNK = 1 << 16
_NO_MESSAGE = b"*-1\r\n"


@dataclass
class Commit:
    """A commit that a worker has sent and Redis has not seen."""

    link: "Link"
    command: Command
    upstream: socket.socket

    @property
    def arguments(self) -> Any:
        return json.loads(self.command[5])

    def deliver(self) -> None:
        with suppress(OSError):
            self.upstream.sendall(hiredis.pack_command(self.command))


@dataclass
class Trap:
    """Withholds the first call of a store operation on this queue and for this scope's epoch."""

    operation: str
    queue: str
    epoch: str
    caught: Commit | None = None

    def matches(self, command: Command) -> bool:
        return (
            command[4:5] == (self.operation.encode(),)
            and f'{self.queue}","token"'.encode() in command[5]
            and self.epoch.encode() in command[5]
        )


class Network:
    def __init__(self, redis_socket: Path) -> None:
        self.redis_socket = redis_socket
        self.trap: Trap | None = None
        # Sees the queue and the body of each broker message, and says whether the worker gets it.
        self.on_message: Callable[[bytes, bytes], bool] | None = None
        self._lock = threading.Lock()

    def catches(self, commit: Commit) -> bool:
        with self._lock:
            if self.trap and not self.trap.caught and self.trap.matches(commit.command):
                self.trap.caught = commit
                return True
            return False


class Link:
    """One worker's only way to Redis."""

    def __init__(self, network: Network, path: Path) -> None:
        self._network = network
        self.url = f"unix://{path}"
        self.down = False
        self.polled_at = 0.0  # when Celery last asked for a message
        self._sockets: set[socket.socket] = set()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        _spawn(self._accept)

    def cut(self) -> None:
        _hang_up(*self._sockets.copy())

    def close(self) -> None:
        _hang_up(self._listener)

    def _accept(self) -> None:
        with suppress(OSError), self._listener:
            while True:
                _spawn(self._serve, self._listener.accept()[0])

    def _serve(self, worker: socket.socket) -> None:
        with suppress(OSError), worker, socket.socket(socket.AF_UNIX) as upstream:
            if not self.down:
                upstream.connect(str(self._network.redis_socket))
                self._sockets.add(worker)
                replies = _spawn(self._pass_replies, worker, upstream)
                self._pass_commands(worker, upstream)
                replies.join()
                self._sockets.discard(worker)

    def _pass_commands(self, worker: socket.socket, upstream: socket.socket) -> None:
        reader = hiredis.Reader()
        with suppress(OSError):
            while data := worker.recv(_CHUNK):
                reader.feed(data)
                while parts := reader.gets():
                    if parts[0] == b"BRPOP":
                        self.polled_at = time.monotonic()
                    if not self._network.catches(commit := Commit(self, tuple(parts), upstream)):
                        commit.deliver()
        _hang_up(worker, upstream)

    def _pass_replies(self, worker: socket.socket, upstream: socket.socket) -> None:
        with suppress(OSError):
            while data := upstream.recv(_CHUNK):
                if (on_message := self._network.on_message) and b'"task": "recallq.wake_' in data:
                    reader = hiredis.Reader()
                    reader.feed(data)
                    data = data if on_message(*reader.gets()) else _NO_MESSAGE
                worker.sendall(data)
        _hang_up(worker, upstream)


def _spawn(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(*sockets: socket.socket) -> None:
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
