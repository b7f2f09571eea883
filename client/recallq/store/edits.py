"""Which parts of a document an edit has left alone, so that their passages stay searchable."""

from bisect import bisect_left
from collections import deque
from typing import NamedTuple

_MOST_PARTS = 64  # Each part costs Redis a search of the passages.
_PROBE = 64  # characters
_BLOCK = 4096


class Span(NamedTuple):
    """`old[start:end] == new[start + shift : end + shift]`"""

    start: int
    end: int
    shift: int


def common_start(first: str, second: str) -> int:
    """How many characters the two texts start with alike."""
    at, end = 0, min(len(first), len(second))
    while at < end and first[at : at + _BLOCK] == second[at : at + _BLOCK]:
        at += _BLOCK
    block = range(at, min(end, at + _BLOCK))
    return min(
        end, at + bisect_left(block, True, key=lambda last: first[at : last + 1] != second[at : last + 1])
    )


def kept_spans(old: str, new: str) -> list[Span]:
    """Spans of the old text that the new one holds in the same order. After very many edits, only some.

    A pair of parts loses its common start and end, and is then divided at a piece of text that both hold.
    """
    spans, parts = [], deque([(0, old, 0, new)])
    for _ in range(_MOST_PARTS):
        if not parts:
            break
        old_at, before, new_at, after = parts.popleft()
        head = _common_lines(before, after)
        tail = _common_lines(before[head:][::-1], after[head:][::-1])
        old_end, new_end = old_at + len(before), new_at + len(after)
        spans += [
            Span(old_at, old_at + head, new_at - old_at),
            Span(old_end - tail, old_end, new_end - old_end),
        ]
        before, after = before[head : len(before) - tail], after[head : len(after) - tail]
        if seam := _shared_piece(before, after):
            old_at, new_at = old_at + head, new_at + head
            parts.append((old_at, before[: seam[0]], new_at, after[: seam[1]]))
            parts.append((old_at + seam[0], before[seam[0] :], new_at + seam[1], after[seam[1] :]))
    return _joined(sorted(span for span in spans if span.start < span.end))


def _common_lines(before: str, after: str) -> int:
    """The common start, without the first words of a line that differs: they may belong to a later line."""
    length = common_start(before, after)
    if length == min(len(before), len(after)):
        return length
    line_start = before.rfind("\n", 0, length) + 1
    return line_start if length - line_start < _PROBE else length


def _shared_piece(before: str, after: str) -> tuple[int, int] | None:
    """Where a piece from about the middle of one text lies in each."""
    for eighths in (4, 3, 5, 2, 6, 1, 7):
        at = len(before) * eighths // 8
        if at + _PROBE <= len(before) and (found := after.find(before[at : at + _PROBE])) >= 0:
            return at, found
    return None


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and (joined[-1].end, joined[-1].shift) == (span.start, span.shift):
            joined[-1] = joined[-1]._replace(end=span.end)
        else:
            joined.append(span)
    return joined
