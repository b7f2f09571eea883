"""JSON Lines, and JSON files that hold a list of rows. A row is ours, mem0's or the MCP memory server's."""

import json
from collections.abc import Iterator
from pathlib import Path

from recallq.errors import InvalidInput
from worker.transfer.imports import mcp, mem0
from worker.transfer.imports.json_lists import TOO_DEEP, JsonList
from worker.transfer.imports.lines import NOT_UTF8, Lines, is_utf8, open_text
from worker.transfer.imports.rows import BadRow, Draft

_DECODER = json.JSONDecoder(strict=False)


def read_json_lines(path: Path) -> Iterator[Draft | BadRow]:
    with open_text(path) as file:
        lines = Lines(file)
        while True:
            try:
                if (line := next(lines, None)) is None:
                    return
                # Files that were joined carry their byte-order marks along.
                if line := line.removeprefix("\ufeff").rstrip():
                    yield from _translate(_parse_line(line), f"{path}:{lines.number}")
            except InvalidInput as error:
                yield BadRow(f"{path}:{lines.number}", str(error))


def read_json(path: Path) -> Iterator[Draft | BadRow]:
    with open_text(path) as file:
        rows = JsonList(file)
        try:
            for line, row, text in rows:
                place = f"{path}:{line}"
                yield from _translate(row, place) if is_utf8(text) else [BadRow(place, NOT_UTF8)]
        except InvalidInput as error:
            yield BadRow(f"{path}:{rows.line}", f"{error} (the rest of the file was not read)")
            return
    if not rows.found:  # The MCP memory server writes JSON Lines to memory.json.
        yield from read_json_lines(path)


def _parse_line(line: str) -> object:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        if line in ("[", "{"):
            raise InvalidInput(
                "opens a value of several lines; save a list of rows as a .json file"
            ) from None
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise InvalidInput(f"is not valid JSON: {cause}") from None
    except (RecursionError, ValueError):
        raise InvalidInput(TOO_DEEP) from None


def _translate(row: object, place: str) -> Iterator[Draft | BadRow]:
    if not isinstance(row, dict):
        yield BadRow(place, 'is not a JSON object such as {"text": "..."}')
    elif "text" not in row and row.get("type") in ("entity", "relation"):
        yield from mcp.translate(row, place)
    elif "text" not in row and ("memory" in row or "user_id" in row):
        yield Draft(place, mem0.translate(row))
    else:
        yield Draft(place, row)
