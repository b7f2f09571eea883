"""Share rows out among passes. A pass is a list of places in `lengths`, the rows' numbers of tokens."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# A larger pass is no faster for each token, since its states no longer fit the core's cache.
_PACKED_TOKENS = 256


class Budget(NamedTuple):
    """The most tokens in a padded pass, and the most of them that may be padding."""

    tokens: int
    padding: int


def singly(lengths: Sequence[int]) -> list[list[int]]:
    return [[n] for n in range(len(lengths))]


def packed(lengths: Sequence[int], lanes: int) -> list[list[int]]:
    """Runs of neighbours, as few and as equal as will keep every lane busy to the end.

    Attention still pads each row to the longest in its pass, so rows of very different lengths stay apart.
    """
    total = sum(lengths)
    count = lanes * math.ceil(total / (lanes * _PACKED_TOKENS))
    passes: list[list[int]] = []
    before, last_share, longest = 0, -1, 0
    for n, length in enumerate(lengths):
        share = int((before + length / 2) * count / total)  # the one that holds the row's middle
        longest = max(longest, length)
        if share == last_share and longest * (len(passes[-1]) + 1) <= 2 * _PACKED_TOKENS:
            passes[-1].append(n)
        else:
            passes.append([n])
            longest = length
        before, last_share = before + length, share
    return passes


def padded(lengths: Sequence[int], budget: Budget) -> list[list[int]]:
    """Runs of neighbours within the budget. The lengths must be in falling order."""
    passes: list[list[int]] = []
    longest = padding = 0
    for n, length in enumerate(lengths):
        padding += longest - length
        if passes and padding <= budget.padding and (len(passes[-1]) + 1) * longest <= budget.tokens:
            passes[-1].append(n)
        else:
            passes.append([n])
            longest, padding = length, 0
    return passes


def by_shape(shapes: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Group the rows that ask for the same shape of pass, given as its number of rows and its length."""
    passes: list[list[int]] = []
    filling: dict[int, list[int]] = {}
    for n, (size, length) in enumerate(shapes):
        if length not in filling or len(filling[length]) == size:
            filling[length] = []
            passes.append(filling[length])
        filling[length].append(n)
    return passes
