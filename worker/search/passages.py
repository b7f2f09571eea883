"""Cutting a document into passages, one window of its bytes at a time.

A splitter fills each passage from where the last one ended, so one inserted word could move every later
cut. The text is therefore first divided at headings, and then at boundaries that are picked by the hash of
what follows them. The splitter works between two boundaries, and an edit moves no cut beyond them.
"""

import codecs
import math
import re
from collections.abc import Iterator, Sequence

from semantic_text_splitter import MarkdownSplitter, TextSplitter

from recallq.fields import Record
from recallq.memories import Document
from worker.models.embedder import Embedder
from worker.search.blobs import Span
from worker.search.outline import NAME_CHARACTERS, Cursor, Outline

__all__ = [
    "WINDOW_BYTES",
    "Cursor",
    "Cut",
    "context_of",
    "cut_document",
    "cut_window",
    "embedded_text",
    "with_context",
]

WINDOW_BYTES = 32 * 1024

_MOST_TOKENS = 384  # Whatever the embedder takes, a passage and a query must fit a 512-token reranker.
_JOIN_TOKENS = 4  # Texts can take a few more tokens joined than apart.
_CHARACTERS_A_TOKEN = 12  # At most. A tokenizer may count a word of any length as one token.
_PASSAGES_A_STRETCH = 3  # At most, between two boundaries.

_CODE_OR_TABLE = re.compile(r"```|~~~|\| ?:?--|\n\n    ")
_VISIBLE = re.compile(r"\S")


class Cut(Record):
    """A passage: `text == document.text[start:end]`, and the headings above it, outermost first.

    If it starts in the middle of a table, `table_header` is the row that names the columns.
    """

    start: int
    end: int
    headings: tuple[str, ...]
    text: str
    table_header: str = ""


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
    outline = Outline(text, cursor)
    stop = len(text) if last else outline.window_end()
    cuts = []
    for start, body, end in outline.sections(stop):
        headings = outline.headings_at(body)
        contexts = [
            context_of(title, headings, header) for header in {"", *outline.table_headers(start, end)}
        ]
        reserved = max(embedder.tokens.count(with_context(context, "", embedder)) for context in contexts)
        cuts += [
            Cut(
                start=cursor.character + low,
                end=cursor.character + high,
                headings=headings,
                text=text[low:high],
                table_header=outline.table_header_at(low),
            )
            for low, high in _Cutter(outline, embedder, _room(embedder) - reserved).spans(start, body, end)
        ]
    return cuts, None if last else outline.cursor_at(stop)


def context_of(title: str, headings: Sequence[str], table_header: str = "") -> str:
    """What a passage stands under, on one line. A title that the first heading repeats stands once."""
    names = dict.fromkeys([title[:NAME_CHARACTERS].strip(), *headings, table_header])
    return " > ".join(filter(None, names))


def with_context(context: str, text: str, embedder: Embedder) -> str:
    """A passage as the models read it: under its context, which may take a quarter of the room."""
    if not context:
        return text
    return f"{embedder.tokens.head_and_tail(context, _room(embedder) // 4)}\n{text}"


def embedded_text(title: str, cut: Cut, embedder: Embedder) -> str:
    return with_context(context_of(title, cut.headings, cut.table_header), cut.text, embedder)


def _room(embedder: Embedder) -> int:
    return min(embedder.passage_room, _MOST_TOKENS) - _JOIN_TOKENS


class _Cutter:
    """Cuts one section into spans of at most `room` tokens."""

    def __init__(self, outline: Outline, embedder: Embedder, room: int) -> None:
        self._outline = outline
        self._text = outline.text
        self._tokens = embedder.tokens
        self._room = room

    def spans(self, start: int, body: int, end: int) -> list[Span]:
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

    def _stretches(self, start: int, end: int) -> Iterator[Span]:
        """Divide at the strongest boundary until each part is short. Only nearby text decides on it."""
        margin = self._room  # in characters, so that no part is a sliver
        todo = [(start, end)]
        while todo:
            low, high = todo.pop()
            short = high - low <= 2 * margin
            if short or self._size(self._text[low:high]) <= _PASSAGES_A_STRETCH * self._room:
                yield low, high
            else:
                boundary = self._outline.boundary(low + margin, high - margin)
                todo += [(boundary, high), (low, boundary)]

    def _split(self, stretch: Span, reserved: int) -> list[Span]:
        """Aim for spans of equal size, because filling each one would often leave a scrap at the end."""
        low, high = stretch
        text, room = self._text[low:high], self._room - reserved
        size = max(self._size(text), 1)
        even = math.ceil(size / math.ceil(size / room))
        # The Markdown splitter keeps blocks whole, but in prose it prefers any `<` to a full stop.
        splitter = MarkdownSplitter if _CODE_OR_TABLE.search(text) else TextSplitter
        spans: list[Span] = []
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
