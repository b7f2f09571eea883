"""Joins the files of lua/ into one script, and runs its operations. lua/main.lua is the entry point."""

import re
import secrets
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import redis
from pydantic_core import to_json
from redis.commands.core import Script as RedisScript

from recallq.errors import StoreError
from recallq.store import upgrade
from recallq.store.connection import translating_errors

_FOLDER = Path(__file__).with_name("lua")
_AGAIN = b"RECALLQ AGAIN"  # base.AGAIN
_OUTDATED = b"RECALLQ OUTDATED"
_LINE = re.compile(r"@?user_script:(\d+)")
# Redis also gives a line when it is only passing on one of our errors, enforcing its own rules, or
# too old to read the flags.
_NOT_A_FAULT = re.compile(r"RECALLQ |\bACL\b|NOPERM|The user executing the script|near '#'")


class _Program(NamedTuple):
    source: str
    origins: list[str]  # FILE:LINE, for each line of the source


@cache
def _program() -> _Program:
    lines = [("local files = {}", "script.py")]
    for path in sorted(_FOLDER.glob("*.lua"), key=lambda path: (path.stem == "main", path.stem)):
        numbered = enumerate(path.read_text("utf-8").splitlines(), 1)
        body = [(line, f"{path.name}:{number}") for number, line in numbered]
        if path.stem != "main":
            body = [(f"function files.{path.stem}(require)", path.name), *body, ("end", path.name)]
        lines += body
    return _Program("\n".join(line for line, _ in lines), [origin for _, origin in lines])


def _fault(operation: str, reply: str) -> StoreError | None:
    """The error for a reply that reports a failure inside the script."""
    line = _LINE.search(reply)
    if not line or _NOT_A_FAULT.search(reply):
        return None
    origin = _program().origins[int(line[1]) - 2]  # Lines count from 1, and the first holds the flags.
    cause = _LINE.sub("", reply.rsplit(" script: ", 1)[0]).strip(": ")
    return StoreError(
        f"{operation} failed at {origin}: {cause}. Unless another program has changed recallq's keys, "
        "this is a bug in recallq"
    )


class Script:
    def __init__(self, connection: redis.Redis, prefix: str) -> None:
        self._prefix = prefix
        self._always = connection.register_script("#!lua flags=no-cluster,allow-oom\n" + _program().source)
        self._if_room = connection.register_script("#!lua flags=no-cluster\n" + _program().source)

    def __call__(
        self,
        operation: str,
        raw: Iterable[bytes | str] = (),
        *,
        needs_room: bool = False,
        once: bool = False,
        **args: Any,
    ) -> Any:
        """Run the operation `FILE.NAME` atomically. With `needs_room`, a full Redis refuses to start it.

        redis-py sends a call again when its reply is lost. With `once`, that repeats the first answer and
        does nothing else. Redis keeps the answer for a few minutes, so it must hold no user's text.
        """
        run = self._if_room if needs_room else self._always
        # JSON's null is true in Lua, so an absent argument has to be left out.
        given = {name: value for name, value in args.items() if value is not None}
        call = [self._prefix, operation, secrets.token_urlsafe(12) if once else "", to_json(given), *raw]
        pause = 0.001
        while (reply := _send(run, operation, call)) in (_AGAIN, _OUTDATED):
            if reply == _OUTDATED:
                upgrade.run(self)
            time.sleep(pause)
            pause = min(2 * pause, 0.05)
        return reply


def _send(run: RedisScript, operation: str, call: list[bytes | str]) -> Any:
    with translating_errors():
        try:
            return run(args=call)
        except redis.ResponseError as error:
            if fault := _fault(operation, str(error)):
                raise fault from None
            raise
