"""The structure of one window of a document: its sections, blocks, code fences, tables and blobs."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from recallq.fields import Record
from worker.search.blobs import Span, find_blobs
from worker.search.front_matter import split_front_matter

NAME_CHARACTERS = 512  # Of a title or a heading, since every passage under it repeats it.

_HEADER_CHARACTERS = 2048  # Of a table's header, for the same reason.
_MOST_SECTIONS = 512  # In a window. Past it they are a few words each, and share passages.

_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")
_LINE_END = re.compile(r"\r\n?|\n")
_LESSER_BOUNDARIES = (_LINE_END, re.compile(r"[.!?]\s+|[。！？]"), re.compile(r"\s+"), re.compile("."))
_WORD = re.compile(r"\w")
_ANY_TABLE_HEAD = "|a|\n|-|"

HeadingPath = tuple[tuple[int, str], ...]  # the open headings, each with its level


class Cursor(Record):
    """Where the next window starts, and what is open there."""

    byte: int = 0
    character: int = 0
    path: HeadingPath = ()
    fence: str = ""  # the marker of an unfinished code block, inside which `#` starts no heading
    table_header: str = ""
    in_blob: bool = False


class _Block(NamedTuple):
    """A code block with its marker, or a table's rows with its header."""

    start: int
    end: int
    opening: str


class Outline:
    def __init__(self, text: str, cursor: Cursor) -> None:
        self.text = text
        self._cursor = cursor
        self._paths = [(-1, cursor.path)]  # each holds from its position on
        self._fences: list[_Block] = []
        self._tables: list[_Block] = []
        self._sections: list[int] = []  # the first of each run of headings
        self._bodies: dict[int, int] = {}  # by section, where the text under its headings starts
        self._blocks: list[int] = []  # all the others
        self._blobs = list(find_blobs(text, continued=cursor.in_blob))
        self._parse()
        self._has_sections = len(self._sections) <= _MOST_SECTIONS

    def sections(self, stop: int) -> Iterator[tuple[int, int, int]]:
        """The start of each section before `stop`, the start of its body, and its end.

        A section that holds blobs comes as the parts between them.
        """
        starts = self._sections if self._has_sections else []
        for section in pairwise(sorted({0, stop, *(start for start in starts if start < stop)})):
            for start, end in self._between_blobs(section):
                body = self._bodies.get(start, start)
                yield start, body if body < end else start, end

    def headings_at(self, position: int) -> tuple[str, ...]:
        return tuple(name for _, name in self._path_at(position)) if self._has_sections else ()

    def table_header_at(self, position: int) -> str:
        """The header of the table that began before this position and goes on at it."""
        return _opening_around(self._tables, position)

    def table_headers(self, start: int, end: int) -> set[str]:
        return {table.opening for table in self._tables if table.start < end and start < table.end}

    def boundary(self, low: int, high: int) -> int:
        """The strongest boundary in a range: by its kind, and then by the hash of the text after it."""
        places = next(filter(None, self._boundaries_by_kind(low, high)))
        hashes = [zlib.crc32(self.text[place : place + 64].encode()) for place in places]
        highest = max(hashes)
        tied = [place for place, value in zip(places, hashes, strict=True) if value == highest]
        return tied[len(tied) // 2]

    def window_end(self) -> int:
        """Where to stop if more follows: the window's very end may parse differently once that is there."""
        size = len(self.text)
        stop = self.boundary(size // 2, size * 7 // 8)
        for start, end in self._blobs:
            if start < stop < end:
                return min(end, size * 15 // 16)
        return stop

    def cursor_at(self, position: int) -> Cursor:
        return Cursor(
            byte=self._cursor.byte + len(self.text[:position].encode()),
            character=self._cursor.character + position,
            path=self._path_at(position - 1),
            fence=_opening_around(self._fences, position),
            table_header=self.table_header_at(position),
            in_blob=any(start < position < end for start, end in self._blobs),
        )

    def _path_at(self, position: int) -> HeadingPath:
        return self._paths[bisect_right(self._paths, position, key=lambda change: change[0]) - 1][1]

    def _between_blobs(self, section: Span) -> list[Span]:
        start, end = section
        edges = [edge for blob in self._blobs if blob[0] < end and start < blob[1] for edge in blob]
        if not edges:
            return [section]
        parts = zip([start, *edges[1::2]], [*edges[::2], end], strict=True)
        return [(low, high) for low, high in parts if _WORD.search(self.text, low, high)]

    def _boundaries_by_kind(self, low: int, high: int) -> Iterator[list[int]]:
        for starts in (self._sections, self._blocks):
            yield [start for start in starts if low < start <= high]
        for pattern in _LESSER_BOUNDARIES:
            yield [match.end() for match in pattern.finditer(self.text, low, high)]

    def _parse(self) -> None:
        # Front matter is skipped, or it would parse as a heading.
        body = self.text if self._cursor.byte else split_front_matter(self.text)[1].removeprefix("\ufeff")
        first = len(self.text) - len(body)
        # Two lines before the text open again the code block or the table that the last window ended in.
        reopening = _ANY_TABLE_HEAD if self._cursor.table_header else f"\n{self._cursor.fence}"
        tokens = _MARKDOWN.parse(f"{reopening}\n{body}")
        line_ends = (match.end() for match in _LINE_END.finditer(self.text, first))
        lines = [-1, -1, 0, *line_ends, len(self.text)]
        under_heading = False
        for position, token in enumerate(tokens):
            if not token.map:
                continue
            start, end = (lines[line] for line in token.map)
            if token.type == "table_open":
                self._open_table(start or first, lines[token.map[0] + 1], end)
            if token.level:
                continue
            is_heading = token.type == "heading_open"
            if is_heading:
                self._open_heading(start, int(token.tag[1]), tokens[position + 1].content)
            if not under_heading:
                (self._sections if is_heading else self._blocks).append(start)
            elif not is_heading:
                self._bodies[self._sections[-1]] = start
            if token.type == "fence":
                self._fences.append(_Block(start, end, token.markup))
            under_heading = is_heading

    def _open_heading(self, position: int, level: int, name: str) -> None:
        above = tuple(heading for heading in self._paths[-1][1] if heading[0] < level)
        self._paths.append((position, (*above, (level, name[:NAME_CHARACTERS]))))

    def _open_table(self, start: int, header_end: int, end: int) -> None:
        line = self._cursor.table_header if start < 0 else self.text[start:header_end]
        # Editors pad the cells so that the columns line up.
        header = " ".join(line.split())[:_HEADER_CHARACTERS]
        self._tables.append(_Block(header_end - 1, end, header))


def _opening_around(blocks: list[_Block], position: int) -> str:
    return next((block.opening for block in blocks if block.start < position < block.end), "")
