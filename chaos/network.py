"""A proxy in front of Redis for each worker and for the clients, so that a fault strikes at an exact call."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hiredis

Command = tuple[bytes, ...]

_CHUNK = 1 << 16
_NO_MESSAGE = b"*-1\r\n"
_INCOMPLETE = object()
_OPERATION, _ARGUMENTS = 4, 6  # their places in the EVALSHA of the store's script


@dataclass(eq=False)
class Call:
    """One command on its way to Redis."""

    link: "Link"
    command: Command
    upstream: socket.socket

    @property
    def operation(self) -> str:
        """A store operation as FILE.NAME, "wake-up", or "" for any other command."""
        if self.command[0] != b"EVALSHA":
            return ""
        return self.command[_OPERATION].decode() if self.command[2] == b"0" else "wake-up"

    @property
    def arguments(self) -> Any:
        return json.loads(self.command[_ARGUMENTS])

    def deliver(self) -> None:
        with suppress(OSError):
            self.upstream.sendall(hiredis.pack_command(self.command))


class Network:
    """Faults set its three hooks, which run on the proxies' threads."""

    def __init__(self, redis_socket: Path) -> None:
        self.redis_socket = redis_socket
        self.withholds: Callable[[Call], bool] = lambda _call: False
        # Sees an operation's answer, and says whether the connection breaks before the caller has it.
        self.loses: Callable[[Call, Any], bool] = lambda _call, _answer: False
        # Sees the queue and the body of each broker message, and says whether the worker gets it.
        self.passes: Callable[[bytes, bytes], bool] = lambda _queue, _message: True

    @contextmanager
    def withholding(self, wanted: Callable[[Call], bool], most: int = 10_000) -> Iterator[list[Call]]:
        """Keep operations from Redis, and list them. Whoever wants them to arrive delivers them."""
        withheld, lock, before = list[Call](), threading.Lock(), self.withholds

        def withholds(call: Call) -> bool:
            with lock:
                if taken := self.withholds is withholds and len(withheld) < most and wanted(call):
                    withheld.append(call)
            return taken

        self.withholds = withholds
        try:
            yield withheld
        finally:
            with lock:
                self.withholds = before

    @contextmanager
    def watching(self, wanted: Callable[[Call], bool]) -> Iterator[list[Call]]:
        """List operations in the order in which they pass."""
        seen = list[Call]()

        def note(call: Call) -> bool:
            if wanted(call):
                seen.append(call)
            return False

        with self.withholding(note):
            yield seen


class Link:
    """The only way to Redis of a worker, or of a client. Its `role` is the worker's queue, or a name."""

    def __init__(self, network: Network, path: Path, role: str) -> None:
        self.network, self.role = network, role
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

    def _serve(self, caller: socket.socket) -> None:
        with suppress(OSError), caller, socket.socket(socket.AF_UNIX) as upstream:
            if not self.down:
                upstream.connect(str(self.network.redis_socket))
                self._sockets.add(caller)
                _Connection(self, caller, upstream).serve()
                self._sockets.discard(caller)


class _Connection:
    """recallq waits for each operation's answer, so an answer belongs to the last call."""

    def __init__(self, link: Link, caller: socket.socket, upstream: socket.socket) -> None:
        self._link, self._network, self._caller, self._upstream = link, link.network, caller, upstream
        self._last: Call | None = None

    def serve(self) -> None:
        replies = _spawn(self._pass_replies)
        for command, _ in _messages(self._caller):
            if command[0] == b"BRPOP":
                self._link.polled_at = time.monotonic()
            self._last = call = Call(self._link, tuple(command), self._upstream)
            if not (call.operation and self._network.withholds(call)):
                call.deliver()
        _hang_up(self._caller, self._upstream)
        replies.join()

    def _pass_replies(self) -> None:
        with suppress(OSError):
            for answer, data in _messages(self._upstream):
                if (call := self._last) and not isinstance(answer, hiredis.ReplyError):
                    if call.operation and self._network.loses(call, answer):
                        break
                    if call.command[0] == b"BRPOP" and answer and not self._network.passes(*answer):
                        data = _NO_MESSAGE
                self._caller.sendall(data)
        _hang_up(self._caller, self._upstream)


def _messages(source: socket.socket) -> Iterator[tuple[Any, bytes]]:
    """Each whole command or reply, with the bytes that have come since the one before."""
    reader, received = hiredis.Reader(notEnoughData=_INCOMPLETE), b""
    with suppress(OSError):
        while data := source.recv(_CHUNK):
            reader.feed(data)
            received += data
            while (message := reader.gets()) is not _INCOMPLETE:
                yield message, received
                received = b""


def _spawn(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(*sockets: socket.socket) -> None:
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
