"""Cutting a document into passages, one window of its bytes at a time.

A splitter fills each passage from where the last one ended, so one inserted word could move every later
cut. The text is therefore first divided at headings, and then at seams that it picks itself, by the hash of
what follows them. The splitter works between two seams, and an edit moves no cut beyond them.
"""

import codecs
import math
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt
from semantic_text_splitter import MarkdownSplitter, TextSplitter

from recallq.fields import Record
from recallq.memories import Document
from worker.models.embedder import Embedder

WINDOW_BYTES = 32 * 1024

_MOST_TOKENS = 384  # Whatever the embedder takes, a passage and a query must fit a 512-token reranker.
_JOIN_TOKENS = 4  # Texts can take a few more tokens joined than apart.
_CHARACTERS_A_TOKEN = 12  # At most. A tokenizer may count a word of any length as one token.
_PASSAGES_A_STRETCH = 3  # At most, between two seams.
_MOST_SECTIONS = 512  # In a window. Past it they are a few words each, and share passages.
_NAME_CHARACTERS = 512  # Of a title or a heading, since every passage under it repeats it.

_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")
_FRONT_MATTER = re.compile(r"---\r?\n\w+:.*?\n---(?=\r?\n)", re.DOTALL)
_CODE_OR_TABLE = re.compile(r"```|~~~|\| ?:?--|\n\n    ")
_LINE_END = re.compile(r"\r\n?|\n")
_VISIBLE = re.compile(r"\S")
_LESSER_SEAMS = (_LINE_END, re.compile(r"[.!?]\s+|[。！？]"), re.compile(r"\s+"), re.compile("."))

_Path = tuple[tuple[int, str], ...]  # the open headings, each with its level
_Span = tuple[int, int]


class Cut(Record):
    """A passage: `text == document.text[start:end]`, and the headings above it, outermost first."""

    start: int
    end: int
    headings: tuple[str, ...]
    text: str


class Cursor(Record):
    """Where the next window starts, and what is open there."""

    byte: int = 0
    character: int = 0
    path: _Path = ()
    fence: str = ""  # the marker of an unfinished code block, inside which `#` starts no heading


def cut_document(document: Document, embedder: Embedder) -> list[Cut]:
    data = document.text.encode()
    cuts: list[Cut] = []
    cursor: Cursor | None = Cursor()
    while cursor is not None:
        end = cursor.byte + WINDOW_BYTES
        more, cursor = cut_window(
            data[cursor.byte : end], cursor, document.title, embedder, last=end >= len(data)
        )
        cuts += more
    return cuts


def cut_window(
    window: bytes, cursor: Cursor, title: str, embedder: Embedder, *, last: bool
) -> tuple[list[Cut], Cursor | None]:
    """Cut at least half of a window, and say where the next one starts; None once the document is done.

    `window` is the document's UTF-8 from `cursor.byte`. Unless it is the `last`, it is WINDOW_BYTES long
    and may end inside a character.
    """
    text = codecs.getincrementaldecoder("utf-8")().decode(window, final=last)
    outline = _Outline(text, cursor)
    # What lies at a window's very end may parse differently once the rest of it is there.
    stop = len(text) if last else outline.seam(len(text) // 2, len(text) * 7 // 8)
    cuts = []
    for start, body, end in outline.sections(stop):
        headings = tuple(name for _, name in outline.path_at(body)) if outline.has_sections else ()
        room = _room(embedder) - embedder.tokens.count(_preamble(title, headings, embedder))
        for low, high in _Cutter(outline, embedder, room).spans(start, body, end):
            offset = cursor.character
            cuts.append(Cut(start=offset + low, end=offset + high, headings=headings, text=text[low:high]))
    return cuts, None if last else outline.cursor_at(stop)


def context_of(title: str, headings: Sequence[str]) -> str:
    """The title and the heading path on one line. A title that the first heading repeats stands once."""
    names = dict.fromkeys([title[:_NAME_CHARACTERS].strip(), *headings])
    return " > ".join(filter(None, names))


def with_context(context: str, text: str, embedder: Embedder) -> str:
    """A passage as the models read it: under its context, which may take a quarter of the room."""
    if not context:
        return text
    return f"{embedder.tokens.head_and_tail(context, _room(embedder) // 4)}\n{text}"


def embedded_text(title: str, cut: Cut, embedder: Embedder) -> str:
    return with_context(context_of(title, cut.headings), cut.text, embedder)


def _preamble(title: str, headings: Sequence[str], embedder: Embedder) -> str:
    return with_context(context_of(title, headings), "", embedder)


def _room(embedder: Embedder) -> int:
    return min(embedder.passage_room, _MOST_TOKENS) - _JOIN_TOKENS


class _Outline:
    """Where a window's sections, blocks and code fences lie."""

    def __init__(self, text: str, cursor: Cursor) -> None:
        self.text = text
        self._cursor = cursor
        self._paths = [(-1, cursor.path)]  # each holds from its position on
        self._fences: list[tuple[int, int, str]] = []
        self._sections: list[int] = []  # the first of each run of headings
        self._bodies: dict[int, int] = {}  # by section, where the text under its headings starts
        self._blocks: list[int] = []  # all the others
        self._parse()
        self.has_sections = len(self._sections) <= _MOST_SECTIONS

    def sections(self, stop: int) -> Iterator[tuple[int, int, int]]:
        """The start of each section before `stop`, the start of its body, and its end."""
        starts = self._sections if self.has_sections else []
        for start, end in pairwise(sorted({0, stop, *(start for start in starts if start < stop)})):
            body = self._bodies.get(start, start)
            yield start, body if body < end else start, end

    def path_at(self, position: int) -> _Path:
        return self._paths[bisect_right(self._paths, position, key=lambda change: change[0]) - 1][1]

    def seam(self, low: int, high: int) -> int:
        """The strongest boundary in a range: by its kind, and then by the hash of the text after it."""
        seams = next(filter(None, self._seams_by_kind(low, high)))
        hashes = [zlib.crc32(self.text[seam : seam + 64].encode()) for seam in seams]
        highest = max(hashes)
        tied = [seam for seam, value in zip(seams, hashes, strict=True) if value == highest]
        return tied[len(tied) // 2]

    def cursor_at(self, position: int) -> Cursor:
        return Cursor(
            byte=self._cursor.byte + len(self.text[:position].encode()),
            character=self._cursor.character + position,
            path=self.path_at(position - 1),
            fence=next((marker for start, end, marker in self._fences if start < position < end), ""),
        )

    def _seams_by_kind(self, low: int, high: int) -> Iterator[list[int]]:
        for starts in (self._sections, self._blocks):
            yield [start for start in starts if low < start <= high]
        for pattern in _LESSER_SEAMS:
            yield [match.end() for match in pattern.finditer(self.text, low, high)]

    def _parse(self) -> None:
        # Line 0 is ours, to reopen a fence. Front matter is skipped, or it would parse as a heading.
        first = int(self.text.startswith("\ufeff"))
        if not self._cursor.byte and (matter := _FRONT_MATTER.match(self.text, first)):
            first = matter.end()
        tokens = _MARKDOWN.parse(f"{self._cursor.fence}\n{self.text[first:]}")
        lines = [-1, 0, *(match.end() for match in _LINE_END.finditer(self.text, first)), len(self.text)]
        under_heading = False
        for position, token in enumerate(tokens):
            if token.level or not token.map:
                continue
            start, end = (lines[line] for line in token.map)
            is_heading = token.type == "heading_open"
            if is_heading:
                self._open_heading(start, int(token.tag[1]), tokens[position + 1].content)
            if not under_heading:
                (self._sections if is_heading else self._blocks).append(start)
            elif not is_heading:
                self._bodies[self._sections[-1]] = start
            if token.type == "fence":
                self._fences.append((start, end, token.markup))
            under_heading = is_heading

    def _open_heading(self, position: int, level: int, name: str) -> None:
        above = tuple(heading for heading in self._paths[-1][1] if heading[0] < level)
        self._paths.append((position, (*above, (level, name[:_NAME_CHARACTERS]))))


class _Cutter:
    """Cuts one section into spans of at most `room` tokens."""

    def __init__(self, outline: _Outline, embedder: Embedder, room: int) -> None:
        self._outline = outline
        self._text = outline.text
        self._tokens = embedder.tokens
        self._room = room

    def spans(self, start: int, body: int, end: int) -> list[_Span]:
        """The headings, from `start` to `body`, stay with the text under them unless they are long."""
        visible = _VISIBLE.search(self._text, body, end)
        body = visible.start() if visible and body > start else start
        lead = self._size(self._text[start:body])
        if not 0 < lead <= self._room // 3:
            return [span for stretch in self._stretches(start, end) for span in self._split(stretch, 0)]
        first, *others = self._stretches(body, end)
        spans = self._split(first, lead)
        spans[0] = start, spans[0][1]
        return spans + [span for stretch in others for span in self._split(stretch, 0)]

    def _stretches(self, start: int, end: int) -> Iterator[_Span]:
        """Divide at the strongest seam until each part is short. Only nearby text decides on a seam."""
        margin = self._room  # in characters, so that no part is a sliver
        todo = [(start, end)]
        while todo:
            low, high = todo.pop()
            short = high - low <= 2 * margin
            if short or self._size(self._text[low:high]) <= _PASSAGES_A_STRETCH * self._room:
                yield low, high
            else:
                seam = self._outline.seam(low + margin, high - margin)
                todo += [(seam, high), (low, seam)]

    def _split(self, stretch: _Span, reserved: int) -> list[_Span]:
        """Aim for spans of equal size, because filling each one would often leave a scrap at the end."""
        low, high = stretch
        text, room = self._text[low:high], self._room - reserved
        size = max(self._size(text), 1)
        even = math.ceil(size / math.ceil(size / room))
        # The Markdown splitter keeps blocks whole, but in prose it prefers any `<` to a full stop.
        splitter = MarkdownSplitter if _CODE_OR_TABLE.search(text) else TextSplitter
        spans: list[_Span] = []
        for at, chunk in splitter.from_callback(self._size, (even, room)).chunk_indices(text):
            start, end = low + at, low + at + len(chunk)
            # A splitter leaves whatever precedes an oversized block on its own, however short.
            if spans and self._size(self._text[spans[-1][0] : end]) <= room:
                start, _ = spans.pop()
            spans.append((start, end))
        return spans

    def _size(self, text: str) -> int:
        """Tokens, though never too few for the length, and only estimated for what is plainly too long."""
        least = math.ceil(len(text) / _CHARACTERS_A_TOKEN)
        return least if least > _PASSAGES_A_STRETCH * self._room else max(least, self._tokens.count(text))
