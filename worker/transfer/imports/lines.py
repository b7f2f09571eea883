"""Lines of text, with a bound on how much of one is held."""

import re
from pathlib import Path
from typing import Self, TextIO

from recallq import limits
from recallq.errors import InvalidInput

ROW_SIZE = 7 * limits.DOCUMENT_BYTES  # room for the largest document, with every byte escaped
NOT_UTF8 = "is not UTF-8 text; save the file as UTF-8"
TOO_LONG = f"is over the limit of {ROW_SIZE // limits.MIB} MiB for one row"

_UNDECODED = re.compile("[\udc80-\udcff]")


class Lines:
    """An iterator that raises `InvalidInput` for a bad line, and can go on after it."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.number = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        pieces, size = [], 0
        while piece := self._file.readline(limits.MIB):
            size += len(piece)
            if size <= ROW_SIZE:
                pieces.append(piece)
            if piece.endswith("\n"):
                break
        if not size:
            raise StopIteration
        self.number += 1
        if size > ROW_SIZE:
            raise InvalidInput(TOO_LONG)
        line = "".join(pieces)
        if not is_utf8(line):
            raise InvalidInput(NOT_UTF8)
        return line


def open_text(path: Path) -> TextIO:
    """Bytes that are not UTF-8 are escaped, so that they fail their own row and not the whole file."""
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


def is_utf8(text: str) -> bool:
    return text.isascii() or not _UNDECODED.search(text)
