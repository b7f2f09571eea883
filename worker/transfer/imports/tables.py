"""CSV and its relatives, as spreadsheets save them."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from recallq import limits
from recallq.errors import InvalidInput
from worker.transfer.imports.lines import Lines, open_text
from worker.transfer.imports.names import field_named, field_spelt, text_name
from worker.transfer.imports.rows import BadRow, Note, RawRow

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_TITLE_LINES = 20
_LONGEST_HEADER = 64 * limits.KIB


def read_table(path: Path, note: Note) -> Iterator[RawRow | BadRow]:
    with open_text(path) as file:
        lines = Lines(file)
        header, delimiter = _find_header(lines)
        columns = _name_columns(header)
        table = _split(lines, delimiter)
        while True:
            first = lines.number + 1
            try:
                if (cells := _next_cells(table)) is None:
                    return
                if any(cells := [cell.strip() for cell in cells]) and cells != header:
                    yield RawRow(f"{path}:{first}", _read_cells(columns, cells))
            except (InvalidInput, csv.Error) as error:
                cause = str(error) if isinstance(error, InvalidInput) else f"is not valid CSV: {error}"
                extent = f" (the row runs to line {lines.number})" if lines.number > first else ""
                yield BadRow(f"{path}:{first}", cause + extent)


def _split(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[list[str]]:
    # Unless strict, a quote that is never closed silently swallows the rows after it.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _next_cells(table: Iterator[list[str]]) -> list[str] | None:
    """The limit on a cell belongs to the whole process, so it is raised only while a row is read."""
    usual = csv.field_size_limit(limits.DOCUMENT_BYTES)
    try:
        return next(table, None)
    finally:
        csv.field_size_limit(usual)


def _find_header(lines: Lines) -> tuple[list[str], str]:
    """Skip any title, and return the header with the delimiter that makes it one."""
    for line in islice(lines, _TITLE_LINES):
        splits = {d: next(_split([line[:_LONGEST_HEADER]], d, strict=False)) for d in _DELIMITERS}
        for delimiter, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            fields = set(map(field_spelt, cells))
            # A title may be the one word "Memory", so another name counts only beside a second column.
            has_text = "text" in fields or (text_name(cells) and len(list(filter(None, cells))) > 1)
            if has_text or {"kind", "name", "description"} <= fields:
                # A lone column has nothing to be parted from, so its commas are text.
                return [cell.strip() for cell in cells], delimiter if len(cells) > 1 else _NO_DELIMITER
    raise InvalidInput(f"has no header with a `text` column in its first {_TITLE_LINES} lines")


def _name_columns(header: list[str]) -> list[str]:
    columns = [field_named(name) or name or f"column {number}" for number, name in enumerate(header, 1)]
    [(commonest, count)] = Counter(columns).most_common(1)
    if count > 1:
        raise InvalidInput(f"has {count} columns named `{commonest}`; keep one")
    return columns


def _read_cells(columns: list[str], cells: list[str]) -> dict[str, Any]:
    if any(cells[len(columns) :]):
        raise InvalidInput(
            f"has {len(cells)} cells under {len(columns)} columns; quote text that holds the delimiter"
        )
    filled = {column: _read_cell(column, cell) for column, cell in zip(columns, cells, strict=False) if cell}
    return dict.fromkeys(columns) | filled


def _read_cell(column: str, cell: str) -> object:
    try:
        return json.loads(cell) if column == "metadata" else cell
    except (ValueError, RecursionError):
        raise InvalidInput(f"{column}: is not valid JSON") from None
