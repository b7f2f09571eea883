"""JSON Lines and JSON files. A row is ours, a bare text, mem0's or an MCP memory server's."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from recallq import limits
from recallq.errors import InvalidInput
from worker.transfer.imports import mcp, mem0
from worker.transfer.imports.json_stream import DECODER, ENVELOPES, LISTS, TOO_DEEP, JsonStream
from worker.transfer.imports.lines import NOT_UTF8, Lines, is_utf8, open_text
from worker.transfer.imports.names import field_spelt, text_name
from worker.transfer.imports.rows import BadRow, Note, RawRow

_HOLDERS = {*LISTS, *ENVELOPES}
_NOT_AN_OBJECT = 'is not a JSON object such as {"text": "..."}'


def read_json_lines(path: Path) -> Iterator[RawRow | BadRow]:
    """Each line's object as it stands, for files that hold something other than memories."""
    with open_text(path) as file:
        for place, line in _filled_lines(file, path):
            value = line if isinstance(line, BadRow) else _parse_line(line, place)
            if isinstance(value, dict):
                yield RawRow(place, value)
            else:
                yield value if isinstance(value, BadRow) else BadRow(place, _NOT_AN_OBJECT)


def read_lines(path: Path, note: Note) -> Iterator[RawRow | BadRow]:
    with open_text(path) as file:
        for count, (place, line) in enumerate(_filled_lines(file, path)):
            if isinstance(line, BadRow):
                yield line
            elif not count and line.strip() in ("[", "{"):  # one indented value, as piped from a tool
                yield from _read_values(JsonStream(file, f"{line}\n"), str(path), note)
                return
            elif isinstance(value := _parse_line(line, place), BadRow):
                yield value
            elif _holds_rows(value) or (
                isinstance(value, list) and all(isinstance(row, dict) for row in value)
            ):
                yield from _read_page(line, place, note)
            else:
                yield from _translate(value, place)


def read_json(path: Path, note: Note) -> Iterator[RawRow | BadRow]:
    with open_text(path) as file:
        first_line = file.readline(64 * limits.KIB)
        if not first_line:
            raise InvalidInput("is empty")
        # The MCP memory server writes JSON Lines to memory.json.
        if not isinstance(_parse_line(first_line, ""), dict):
            yield from _read_values(JsonStream(file, first_line), str(path), note)
            return
    yield from read_lines(path, note)


def _filled_lines(file: TextIO, path: Path) -> Iterator[tuple[str, str | BadRow]]:
    lines = Lines(file)
    while True:
        try:
            if (line := next(lines, None)) is None:
                return
            # Files that were joined carry their byte-order marks along.
            if line := line.removeprefix("\ufeff").rstrip():
                yield f"{path}:{lines.number}", line
        except InvalidInput as error:
            place = f"{path}:{lines.number}"
            yield place, BadRow.refused(place, error)


def _parse_line(line: str, place: str) -> object:
    """The value, or a `BadRow`."""
    try:
        return DECODER.decode(line)
    except json.JSONDecodeError as error:
        return BadRow(place, f"is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except (RecursionError, ValueError):
        return BadRow(place, TOO_DEEP)


def _read_values(stream: JsonStream, path: str, note: Note) -> Iterator[RawRow | BadRow]:
    """Read a file's JSON value, and any that follow it."""
    try:
        while True:
            yield from _read_value(stream, lambda line: f"{path}:{line}", note)
            if stream.at_end():
                return
    except InvalidInput as error:
        yield BadRow(f"{path}:{stream.line}", f"{error} (the rest of the file was not read)")


def _read_value(stream: JsonStream, place_of: Callable[[int], str], note: Note) -> Iterator[RawRow | BadRow]:
    place, result = place_of(stream.line), mem0.Result()
    for line, value, source in stream:
        if not is_utf8(source):
            yield BadRow(place_of(line), NOT_UTF8)
        elif _holds_rows(value):
            yield from _read_page(source, place_of(line), note)
        elif not result.hold(value, place_of(line)):
            yield from _translate(value, place_of(line))
    others = stream.others
    if not is_utf8(json.dumps(others, ensure_ascii=False)):
        yield BadRow(place, NOT_UTF8)
        return
    if isinstance(others.get("entities"), dict) and not _is_row(others):
        yield from mcp.translate_by_name(others.pop("entities"), place)
    elif not stream.has_list:
        yield from _translate(others, place)
        return
    yield from result.relations()
    if shortfall := result.shortfall(others):
        note(f"{place}: {shortfall}")
    for key, value in others.items():
        if isinstance(value, list) and value and key != "content":  # MCP repeats its result there, as text
            note(f"{place}: the list `{key[:80]}` was not read; put rows under `memories`")


def _read_page(source: str, place: str, note: Note) -> Iterator[RawRow | BadRow]:
    """Read a line or an item that holds rows itself, such as one page of a result."""
    try:
        yield from _read_value(JsonStream(io.StringIO(source)), lambda _: place, note)
    except RecursionError:
        yield BadRow(place, TOO_DEEP)


def _is_row(value: dict[str, Any]) -> bool:
    if any(field_spelt(key) in ("text", "kind") for key in value):
        return True
    return isinstance(value.get(text_name(value) or ""), str) or mcp.recognises(value)


def _holds_rows(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return any(isinstance(value[key], list | dict) for key in value.keys() & _HOLDERS) and not _is_row(value)


def _translate(value: object, place: str) -> Iterable[RawRow | BadRow]:
    if isinstance(value, str):
        return [RawRow(place, {"text": value})]
    if not isinstance(value, dict):
        return [BadRow(place, _NOT_AN_OBJECT, of_layout=True)]
    if "text" not in value and mcp.recognises(value):
        return mcp.translate(value, place)
    return [RawRow(place, mem0.translate(value) if mem0.recognises(value) else value)]
