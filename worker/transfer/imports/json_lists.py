"""Stream the rows of a JSON file: a list, or an object with a `results` list.

The standard decoder reads each row. Unlike a streaming parser's events, that gives line numbers, keeps any
number exact, and refuses deep nesting quickly.
"""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from recallq import limits
from recallq.errors import InvalidInput
from worker.transfer.imports.lines import ROW_SIZE, TOO_LONG

TOO_DEEP = "nests too deeply, or holds a number that is too long"

_LISTS = ("results", "memories")
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(strict=False)
_LONGEST_WORD = 16  # A value or an error this near the end of the buffer may be a word that was cut.


class JsonList:
    """Iterates over (line, row, the row's text). A syntax error ends it with `InvalidInput`."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._buffer = ""
        self._at = 0
        self.line = 1
        self.found = False

    def __iter__(self) -> Iterator[tuple[int, object, str]]:
        yield from self._list() if self._peek() == "[" else self._object()
        if self.found and self._peek():
            raise InvalidInput("follows the end of the JSON value; put it in a file of its own")

    def _object(self) -> Iterator[tuple[int, object, str]]:
        self._expect("{")
        while not self._take("}"):
            key, _ = self._value()
            self._expect(":")
            if key in _LISTS and self._peek() == "[":
                yield from self._list()
            else:
                self._value()
            self._take(",")

    def _list(self) -> Iterator[tuple[int, object, str]]:
        self.found = True
        self._expect("[")
        while not self._take("]"):
            yield self.line, *self._value()
            self._take(",")

    def _value(self) -> tuple[object, str]:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                length = end - self._at
                if not (self._is_near_end(end) and self._read_more()):
                    return value, self._advance(self._at + length)
            except json.JSONDecodeError as error:
                if not ((self._is_near_end(error.pos) or "Unterminated" in error.msg) and self._read_more()):
                    raise InvalidInput(f"is not valid JSON: {error.msg.removesuffix(' at')}") from None
            except InvalidInput:
                raise
            except (RecursionError, ValueError):
                raise InvalidInput(TOO_DEEP) from None

    def _expect(self, mark: str) -> None:
        if not self._take(mark):
            raise InvalidInput(f"is not valid JSON: Expecting '{mark}'")

    def _take(self, mark: str) -> bool:
        return self._peek() == mark and bool(self._advance(self._at + 1))

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while True:
            if space := _SPACE.match(self._buffer, self._at):
                self._advance(space.end())
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _advance(self, to: int) -> str:
        passed, self._at = self._buffer[self._at : to], to
        self.line += passed.count("\n")
        return passed

    def _is_near_end(self, position: int) -> bool:
        return position + _LONGEST_WORD > len(self._buffer)

    def _read_more(self) -> bool:
        """Double what is held of the row, so that a long one is decoded only a few times."""
        held = self._buffer[self._at :]
        if len(held) >= ROW_SIZE:
            raise InvalidInput(TOO_LONG)
        self._buffer, self._at = held + self._file.read(max(len(held), 64 * limits.KIB)), 0
        return len(self._buffer) > len(held)
