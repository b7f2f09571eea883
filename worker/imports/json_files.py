"""JSON Lines, and JSON files that hold a list of rows. A row is ours, mem0's or the MCP memory server's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import ijson

from recallq.errors import InvalidInput
from worker.imports import mcp, mem0
from worker.imports.lines import NOT_UTF8, ROW_SIZE, TOO_LONG, open_lines
from worker.imports.rows import BadRow, Draft

_LISTS = {"": "item", "results": "results.item", "memories": "memories.item"}


def read_json_lines(path: Path) -> Iterator[Draft | BadRow]:
    with open_lines(path) as lines:
        while True:
            try:
                if (line := next(lines, None)) is None:
                    return
                if not line.isspace():
                    yield from _translate(_parse_line(line), f"{path}:{lines.number}")
            except InvalidInput as error:
                yield BadRow(f"{path}:{lines.number}", str(error))


def read_json(path: Path) -> Iterator[Draft | BadRow]:
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            prefix = _find_list(_Meter(file))
            if prefix is None:  # The MCP memory server writes JSON Lines to memory.json.
                yield from read_json_lines(path)
                return
            file.seek(0)
            meter = _Meter(file)
            for number, row in enumerate(ijson.items(meter, prefix, use_float=True), 1):
                meter.size = 0
                yield from _translate(row, f"{path}, item {number}")
    except (ijson.JSONError, UnicodeError, InvalidInput) as error:
        # ijson's own message quotes the text.
        causes = {UnicodeDecodeError: NOT_UTF8, InvalidInput: TOO_LONG}
        cause = causes.get(type(error), "is not valid JSON")
        yield BadRow(f"{path}, item {number + 1}", f"{cause} (the rest of the file was not read)")


class _Meter:
    """Feeds ijson, which would otherwise hold a row of any size."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.size = 0

    def read(self, size: int) -> bytes:
        # yajl scans an unfinished string again with each piece, so the pieces grow with the row.
        piece = self._file.read(size and max(size, self.size // 4)).encode()
        self.size += len(piece)
        if self.size > ROW_SIZE:
            raise InvalidInput(TOO_LONG)
        return piece


def _find_list(meter: _Meter) -> str | None:
    """Where the file's first value holds its rows, in ijson's notation."""
    for prefix, event, _ in ijson.parse(meter, multiple_values=True):
        if event == "start_array" and prefix in _LISTS:
            return _LISTS[prefix]
        if event == "end_map" and not prefix:
            break
    return None


def _parse_line(line: str) -> object:
    try:
        # Files that were joined carry their byte-order marks along.
        return json.loads(line.removeprefix("\ufeff"), strict=False)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.pos + 1}"
        raise InvalidInput(f"is not one JSON object on one line: {cause}") from None
    except (RecursionError, ValueError):
        raise InvalidInput("nests too deeply, or holds a number that is too long") from None


def _translate(row: object, place: str) -> Iterator[Draft | BadRow]:
    if not isinstance(row, dict):
        yield BadRow(place, 'is not a JSON object such as {"text": "..."}')
    elif "text" not in row and row.get("type") in ("entity", "relation"):
        yield from mcp.translate(row, place)
    elif "text" not in row and "memory" in row:
        yield Draft(place, mem0.translate(row))
    else:
        yield Draft(place, row)
