"""Stream the rows of a JSON value: a list, or an object that holds lists of rows.

The standard decoder reads each row. Unlike a streaming parser's events, that gives line numbers, keeps any
number exact, and refuses deep nesting quickly.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from recallq import limits
from recallq.errors import InvalidInput
from worker.transfer.imports.lines import ROW_SIZE, TOO_LONG

TOO_DEEP = "nests too deeply, or holds a number that is too long"
DECODER = json.JSONDecoder(strict=False)
LISTS = ("results", "memories", "facts", "items", "data", "entities", "relations")
ENVELOPES = ("result", "results", "structuredContent", "graph", "data")

_DEEPEST_ENVELOPE = 3
_SPACE = re.compile(r"\s*")
_LONGEST_WORD = 16  # A value or an error this near the end of the buffer may be a word that was cut.


class Item(NamedTuple):
    line: int
    value: object
    source: str


class JsonStream:
    """Iterates over the items of the next value's lists. A syntax error ends it with `InvalidInput`.

    `start` is text that was already read from the file.
    """

    def __init__(self, file: TextIO, start: str = "", line: int = 1) -> None:
        self._file = file
        self._buffer = start
        self._at = 0
        self.line = line
        self.has_list = False
        self.others: dict[str, Any] = {}  # the object's members that are not lists of rows

    def __iter__(self) -> Iterator[Item]:
        self.has_list, self.others = False, {}
        return self._list() if self._peek() == "[" else self._object(self.others, 0)

    def at_end(self) -> bool:
        return not self._peek()

    def _object(self, others: dict[str, Any], depth: int) -> Iterator[Item]:
        self._expect("{")
        while not self._take("}"):
            key = str(self._value()[0])
            self._expect(":")
            is_row = not others.keys().isdisjoint(("text", "memory", "observations"))
            opener = "" if is_row else self._peek()
            if key in LISTS and opener == "[":
                yield from self._list()
            elif key in ENVELOPES and opener == "{" and depth < _DEEPEST_ENVELOPE:
                inner: dict[str, Any] = {}
                yield from self._object(inner, depth + 1)
                others |= inner if self.has_list else {key: inner}
            else:
                others[key], _ = self._value()
            self._take(",")

    def _list(self) -> Iterator[Item]:
        self.has_list = True
        self._expect("[")
        while not self._take("]"):
            yield Item(self.line, *self._value())
            self._take(",")

    def _value(self) -> tuple[object, str]:
        self._peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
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
