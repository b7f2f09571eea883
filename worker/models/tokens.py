"""Text to token ids. What a user types is always text, even when it spells a control token."""

import re
from bisect import bisect_right
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from recallq.errors import ModelError

GAP = " … "
_SLACK = 128  # Tokens read past those wanted, to keep them clear of the word that a slice broke.
_CHARACTERS_A_TOKEN = 32
# A hex dump, or the spaces that pad a table: much text, and to some tokenizers one token or none.
_LONG_RUN = re.compile(r"(?<![!-~])[!-~]{500,}|(?<!\s)\s{500,}")
_RUN_END = 120
_BROKEN_LAST_WORD = re.compile(r"\s\S{0,20}\Z")
_BROKEN_FIRST_WORD = re.compile(r"\A\S{0,20}\s")
_UNKNOWN = "𒐫"  # A cuneiform number, to learn the id of "unknown": it is special, but controls nothing.


class TokenRow(NamedTuple):
    """One text or pair, as the model reads it."""

    ids: list[int]
    types: list[int]


class Tokens:
    def __init__(self, path: Path) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(path).compile()
        except ValueError as error:
            raise ModelError(f"{path} is not a tokenizer that can be loaded: {error}") from error
        special = {n: token.content for n, token in self._tokenizer.added_tokens.items() if token.special}
        unknown = self._encode(_UNKNOWN)
        self._controls = {n: content for n, content in special.items() if n not in unknown}
        self._templates = {1: self._template("a"), 2: self._template(("a", "a"))}

    def ids(self, text: str) -> list[int]:
        """The text's ids, with no special tokens."""
        ids = self._encode(text)
        if self._controls.keys().isdisjoint(ids):
            return ids
        # A Unigram vocabulary holds `</s>` as an ordinary piece, and gives its id whatever is asked.
        return [piece for n in ids for piece in (self._spell(n) if n in self._controls else [n])]

    def head(self, text: str, max_tokens: int) -> list[int]:
        """The text's first ids, reading little more of a long text than it takes to find them."""
        size = 8 * (max_tokens + _SLACK)
        while True:
            ids = self.ids(text[:size])
            if size >= len(text) or len(ids) > max_tokens + _SLACK:
                return ids[:max_tokens]
            size *= 4

    def count(self, text: str) -> int:
        return len(self.ids(text))

    def head_and_tail(self, text: str, max_tokens: int) -> str:
        """The text if it fits; otherwise as much of both its ends as does, with a gap between them.

        A text also does not fit if it has far more characters than its tokens could hold words. So the cost
        of this, and of all later work on the result, follows from `max_tokens` and not from the text.
        """
        most = _CHARACTERS_A_TOKEN * (max_tokens + _SLACK)
        if len(text) > most:
            text = _LONG_RUN.sub(lambda run: f"{run[0][:_RUN_END]} {run[0][-_RUN_END:]}", text)
        if len(text) <= most and len(self.head(text, max_tokens + 1)) <= max_tokens:
            return text
        reach = min(len(text), most - len(GAP)) // 2

        def head(length: int) -> str:
            return _BROKEN_LAST_WORD.sub("", text[:length]) + GAP if length else ""

        def tail(length: int) -> str:
            return _BROKEN_FIRST_WORD.sub("", text[len(text) - length :])

        start = head(_longest(lambda n: self.count(head(n)) <= max_tokens // 2, reach))
        return start + tail(_longest(lambda n: self.count(start + tail(n)) <= max_tokens, reach))

    def row(self, *parts: list[int]) -> TokenRow:
        """One text's ids, or a pair's, with the model's special tokens around them."""
        row, rest = TokenRow([], []), iter(parts)
        for special, kind in self._templates[len(parts)]:
            ids = next(rest) if special is None else [special]
            row.ids.extend(ids)
            row.types.extend([kind] * len(ids))
        return row

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
        ).ids

    def _spell(self, control: int) -> list[int]:
        letters = map(self._tokenizer.token_to_id, self._controls[control])
        return [n for n in letters if n is not None]

    def _template(self, sample: str | tuple[str, str]) -> list[tuple[int | None, int]]:
        """The special ids around a sample, with None where a text goes, and the type id of each."""
        encoding = self._tokenizer.encode(sample, padding=None, truncation=None)
        slots = [
            (n if n in self._controls else None, kind)
            for n, kind in zip(encoding.ids, encoding.type_ids, strict=True)
        ]
        return [slot for n, slot in enumerate(slots) if slot[0] is not None or slots[n - 1 : n] != [slot]]


def _longest(fits: Callable[[int], bool], most: int) -> int:
    """A length that fits while the next does not. Doubling first keeps the cost near the answer's size."""
    low, high = 0, 256
    while high < most and fits(high):
        low, high = high, 2 * high
    return low + bisect_right(range(low + 1, min(high, most) + 1), False, key=lambda n: not fits(n))
