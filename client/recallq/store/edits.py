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
        head, tail = _common_ends(before, after)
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


def _common_ends(before: str, after: str) -> tuple[int, int]:
    """The lengths of their common start and end. Where those overlap, they meet at the start of a line."""
    head, tail = common_start(before, after), common_start(before[::-1], after[::-1])
    shorter = min(len(before), len(after))
    if head + tail > shorter and head < shorter:
        head = before.rfind("\n", max(0, shorter - tail - 1), head) + 1 or head
    return head, min(tail, shorter - head)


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
