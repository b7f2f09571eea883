"""Files that are costly to make and can be made again: built graphs, hashes, and the results of checks."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

# Part of every key. Raise it with any change to what is cached, such as the graphs that are built.
VERSION = 6


def folder() -> Path:
    return user_cache_path("recallq") / "models"


def _stem(key: object) -> Path:
    """The start of the names of the files that are kept for a key."""
    return folder() / hashlib.sha256(json.dumps([VERSION, key]).encode()).hexdigest()[:24]


def remembered(key: object, compute: Callable[[], object], holds: Callable[[Any], bool] = bool) -> Any:
    """A value that the first process to want it computes. One that is damaged, or for which `holds` is
    false, is computed again.
    """
    path = _stem(key).with_suffix(".json")

    def read() -> Any:
        try:
            value = json.loads(path.read_bytes())
            return value if holds(value) else None
        except (FileNotFoundError, ValueError):
            return None

    if (value := read()) is not None:
        return value
    with ExitStack() as held:
        with suppress(OSError):  # A cache that is read-only or full only costs time.
            held.enter_context(FileLock(path.with_suffix(".lock")))
        if (value := read()) is not None:
            return value
        text = json.dumps(compute())
        with suppress(OSError):
            path.write_text(text)
        return json.loads(text)


def files(key: object, write: Callable[[Path], None]) -> Path:
    """The start of the names of some `.onnx` and `.data` files, which `write` makes unless all are intact."""
    stem = _stem(key)

    def hashes() -> dict[str, str]:
        paths = folder().glob(f"{stem.name}.*")
        return {path.name: sha256(path) for path in paths if path.suffix in (".onnx", ".data")}

    def make() -> dict[str, str]:
        write(stem)
        return hashes()

    remembered(key, make, lambda expected: bool(expected) and expected == hashes())
    return stem


def sha256(path: Path) -> str:
    """A file's hash. The file is read only if it has changed since the last call."""

    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    # Any write moves ctime, and no program can move it back. But it is coarse: a file written just now
    # could be written again within the same tick, so only a settled file's hash is remembered.
    stat = path.stat()
    if time.time() - stat.st_ctime < 2:
        return read()
    return str(remembered([str(path), stat.st_ino, stat.st_size, stat.st_ctime_ns], read))
