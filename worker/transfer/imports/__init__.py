"""Read memories from files and folders, a row at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from recallq.errors import InvalidInput
from worker.transfer.imports import folders, json_files, tables
from worker.transfer.imports.dates import DateOrder
from worker.transfer.imports.rows import BadRow, Note, RawRow, Row, RowBuilder

__all__ = ["BadRow", "Row", "read_all", "read_rows"]

_ROW_READERS = {
    "": json_files.read_lines,  # such as /dev/stdin
    ".jsonl": json_files.read_lines,
    ".ndjson": json_files.read_lines,
    ".json": json_files.read_json,
    ".csv": tables.read_table,
    ".tsv": tables.read_table,
}


def _ignore(note: str) -> None:
    pass


def read_rows(
    path: Path,
    scope: str | None = None,
    *,
    date_order: DateOrder | None = None,
    note: Note = _ignore,
) -> Iterator[Row | BadRow]:
    """Yield every row of a file or folder. What cannot be read, even a whole file, is a `BadRow`.

    `scope` serves rows that name none. `note` is told what was skipped or kept as metadata.
    """
    builder = RowBuilder(scope, date_order, note)
    raw = None
    try:
        for raw in _read_raw(path, note):
            yield raw if isinstance(raw, BadRow) else builder.build(raw)
        if raw is None:
            note(f"{path}: holds no rows")
    except InvalidInput as error:
        yield BadRow.refused(path, error)
    except OSError as error:
        yield BadRow.unreadable(path, error)


def read_all(
    paths: Iterable[Path],
    scope: str | None = None,
    *,
    date_order: DateOrder | None = None,
    note: Note = _ignore,
) -> Iterator[Row | BadRow]:
    """Like `read_rows` for several paths, but refuse a file that would replace an earlier one.

    Rows that fail for the same fault of layout come last, as one `BadRow`.
    """
    places: dict[str, str] = {}
    by_cause: dict[str, BadRow] = {}
    for path in paths:
        ids_come_from_names = path.is_dir() or path.suffix.lower() in folders.SUFFIXES
        for row in read_rows(path, scope, date_order=date_order, note=note):
            if ids_come_from_names and isinstance(row, Row):
                first = places.setdefault(row.memory.id, row.place)
                if first != row.place:
                    row = BadRow(row.place, f"has the same id as {first}; rename one of them")
            if isinstance(row, BadRow) and row.of_layout:
                earlier = by_cause.get(row.cause)
                by_cause[row.cause] = earlier._replace(rows=earlier.rows + 1) if earlier else row
            else:
                yield row
    yield from by_cause.values()


def _read_raw(path: Path, note: Note) -> Iterable[RawRow | BadRow]:
    suffix = path.suffix.lower()
    if path.is_dir():
        return folders.read_folder(path, note)
    if suffix in folders.SUFFIXES:
        return [folders.read_file(path, path.name)]
    if suffix in _ROW_READERS:
        return _ROW_READERS[suffix](path, note)
    known = ", ".join(filter(None, [*_ROW_READERS, *folders.SUFFIXES]))
    raise InvalidInput(f"is not a folder, nor one of the files that can be imported: {known}")
