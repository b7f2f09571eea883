"""Write memories as the JSON Lines that `worker.transfer.imports` reads."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from recallq import Client


def export_memories(client: Client, scope: str | None, file: IO[bytes]) -> int:
    """Write one scope, or all of them, and return the number of memories."""
    count = 0
    escape_all = file.isatty()  # A terminal obeys some characters that JSON would leave alone.
    for name in client.scopes() if scope is None else [scope]:
        for memory in client.memories(name):
            row = {
                "scope": name,
                "kind": memory.kind,
                **memory.model_dump(mode="json", exclude_defaults=True),
            }
            file.write(json.dumps(row, ensure_ascii=escape_all).encode() + b"\n")
            count += 1
    file.flush()
    return count


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that takes the place of `path` only once it is whole."""
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    descriptor, partial = tempfile.mkstemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
