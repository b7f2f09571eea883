"""Store rows in batches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic_core import to_json

from recallq import limits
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


def store_rows(importer: Importer, rows: Iterable[Row | BadRow]) -> Iterator[Stored | BadRow]:
    """Store the good rows, in their order within each scope, and yield what became of every row."""
    window: list[Row] = []
    size = 0
    for row in rows:
        if isinstance(row, BadRow):
            yield row
            continue
        window.append(row)
        size += len(to_json(row.memory))
        if len(window) >= _WINDOW_ROWS or size >= _WINDOW_BYTES:
            yield from _store_window(importer, window)
            window, size = [], 0
    yield from _store_window(importer, window)


def _store_window(importer: Importer, window: list[Row]) -> Iterator[Stored | BadRow]:
    by_scope = defaultdict(list)
    for row in window:
        by_scope[row.scope].append(row)
    for scope, rows in by_scope.items():
        for start in range(0, len(rows), _BATCH_ROWS):
            yield from _store_batch(importer, scope, rows[start : start + _BATCH_ROWS])


def _store_batch(importer: Importer, scope: str, rows: list[Row]) -> Iterator[Stored | BadRow]:
    try:
        importer.remember(scope, [row.memory for row in rows])
    except Conflict as error:
        yield BadRow(rows[0].place, f"{error} ({len(rows):,} rows from here)", len(rows))
    except InvalidInput as error:
        if len(rows) == 1:
            yield BadRow(rows[0].place, str(error))
        else:
            # A refused batch writes nothing, so halving it finds the rows to blame.
            half = len(rows) // 2
            yield from _store_batch(importer, scope, rows[:half])
            yield from _store_batch(importer, scope, rows[half:])
    else:
        now = datetime.now(UTC)
        expiries = (row.memory.expires_at for row in rows)
        yield Stored(scope, len(rows), sum(expiry <= now for expiry in expiries if expiry))
