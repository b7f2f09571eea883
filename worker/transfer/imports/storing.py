"""Store rows in batches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from pydantic_core import to_json

from recallq import Fact, limits
from recallq.client import Importer
from recallq.errors import Conflict, InvalidInput
from worker.transfer.imports.rows import BadRow, Row

# Rows gather in a window, so that a file which mixes its scopes still makes batches.
_WINDOW_ROWS = 10_000
_WINDOW_BYTES = 4 * limits.MIB
# Redis runs one script at a time, so a turn may have to wait for a whole batch.
_BATCH_ROWS = 250


class Stored(NamedTuple):
    scope: str
    rows: int
    expired: int = 0


class Erased(NamedTuple):
    """A scope that was erased during the import, and how many of its rows came too late."""

    scope: str
    rows: int


def store_rows(importer: Importer, rows: Iterable[Row | BadRow]) -> Iterator[Stored | BadRow | Erased]:
    """Store the good rows, and yield what became of every row. Of two rows with one id, the later wins."""
    writer = _Writer(importer)
    window: list[Row] = []
    size = 0
    for row in _replacements_last(rows):
        if isinstance(row, BadRow):
            yield row
            continue
        window.append(row)
        size += len(to_json(row.memory))
        if len(window) >= _WINDOW_ROWS or size >= _WINDOW_BYTES:
            yield from writer.store(window)
            window, size = [], 0
    yield from writer.store(window)
    yield from (Erased(scope, count) for scope, count in writer.too_late.items())


def _replacements_last(rows: Iterable[Row | BadRow]) -> Iterator[Row | BadRow]:
    """Hold back each fact that replaces others until those have come, wherever they stand in the files."""
    held: dict[tuple[str, str], list[Row]] = {}
    order = TopologicalSorter[tuple[str, str]]()
    for row in rows:
        if isinstance(row, Row):
            key = row.scope, row.memory.id
            replaces = row.memory.replaces if isinstance(row.memory, Fact) else ()
            if replaces or key in held:
                held.setdefault(key, []).append(row)
                order.add(key, *((row.scope, old) for old in replaces))
                continue
        yield row
    with suppress(CycleError):  # The sorter still gives all that does not depend on a circle.
        order.prepare()
    while ready := order.get_ready():
        for key in ready:
            yield from held.pop(key, [])
        order.done(*ready)
    for stuck in held.values():
        yield from (BadRow(row.place, "replaces: leads to facts that replace each other") for row in stuck)


class _Writer:
    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self.too_late = Counter[str]()  # rows, by erased scope

    def store(self, window: list[Row]) -> Iterator[Stored | BadRow]:
        by_scope = defaultdict(list)
        for row in window:
            by_scope[row.scope].append(row)
        for scope, rows in by_scope.items():
            for start in range(0, len(rows), _BATCH_ROWS):
                yield from self._store_batch(scope, rows[start : start + _BATCH_ROWS])

    def _store_batch(self, scope: str, rows: list[Row]) -> Iterator[Stored | BadRow]:
        if scope in self.too_late:
            self.too_late[scope] += len(rows)
            return
        try:
            self._importer.remember(scope, [row.memory for row in rows])
        except Conflict:
            self.too_late[scope] = len(rows)
        except InvalidInput as error:
            if len(rows) == 1:
                yield BadRow.refused(rows[0].place, error)
            else:
                # A refused batch writes nothing, so halving it finds the rows to blame.
                half = len(rows) // 2
                yield from self._store_batch(scope, rows[:half])
                yield from self._store_batch(scope, rows[half:])
        else:
            now = datetime.now(UTC)
            expiries = (row.memory.expires_at for row in rows)
            yield Stored(scope, len(rows), sum(expiry <= now for expiry in expiries if expiry))
