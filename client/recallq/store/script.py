"""Runs the store's Lua operations."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import redis
from pydantic_core import to_json

from recallq.store.connection import translating_errors

_FILES = (
    "keys",
    "leases",
    "changes",
    "replies",
    "memories",
    "vectors",
    "turns",
    "erasure",
    "revisions",
    "upkeep",
)


@cache
def _source() -> str:
    return "\n".join(Path(__file__).with_name(f"{name}.lua").read_text("utf-8") for name in _FILES)


def _without_none(value: Any) -> Any:
    """JSON's null is truthy in Lua, so an absent argument has to be left out."""
    return {name: item for name, item in value.items() if item is not None}


class Script:
    def __init__(self, connection: redis.Redis, prefix: str) -> None:
        self._prefix = prefix
        self._always = connection.register_script("#!lua flags=no-cluster,allow-oom\n" + _source())
        self._if_room = connection.register_script("#!lua flags=no-cluster\n" + _source())

    def __call__(
        self, operation: str, raw: Iterable[bytes | str] = (), *, needs_room: bool = False, **args: Any
    ) -> Any:
        """Run one operation atomically. With `needs_room`, a full Redis refuses it before it starts."""
        run = self._if_room if needs_room else self._always
        with translating_errors():
            return run(args=[self._prefix, operation, to_json(_without_none(args)), *raw])
