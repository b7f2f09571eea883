"""What a turn is about: a follow-up keeps its thread, a new topic drops it, a paste yields to its question.

Small models weigh all their input alike, so whatever is beside the point has to be left out for them.
"""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import islice
from typing import Annotated, NamedTuple

from pydantic import Field

from recallq.fields import Record
from worker.models.embedder import Vectors

_LOOKBACK = 3  # earlier messages: a topic, and two follow-ups to it
_WORD = re.compile(r"\w+")
_QUESTION = re.compile(r"\?(?!\S)|？")
_BREAKS = (re.compile(r"\n"), re.compile(r"\n|(?<=[.!?])\s|(?<=[。！？])"))  # of lines, of sentences
_END_CHARACTERS = 400
_LEAST_CHARACTERS = 8


class Cue(Enum):
    """How strongly a message's words alone suggest a follow-up."""

    NONE = auto()
    WEAK = auto()
    STRONG = auto()


class Focus(Record):
    """The profile's `[queries.focus]` table."""

    below_words: Annotated[int, Field(ge=1)] = 8  # of a follow-up; twice as many after an opener
    openers: tuple[str, ...] = ()
    small_talk: tuple[str, ...] = ()  # a message of these words alone selects nothing

    def recent(self, history: Sequence[str]) -> list[str]:
        """The last few earlier messages that have a topic, oldest first."""
        topical = (message for message in reversed(history) if not self.is_small_talk(message))
        return list(islice(topical, _LOOKBACK))[::-1]

    def cue(self, message: str) -> Cue:
        words = _words(message)
        opens = any(words[: len(opener)] == opener for opener in map(_words, self.openers))
        if len(words) >= self.below_words * (2 if opens else 1) or self.is_small_talk(message):
            return Cue.NONE
        return Cue.STRONG if opens and len(words) < self.below_words else Cue.WEAK

    def is_small_talk(self, message: str) -> bool:
        known = _words(" ".join(self.small_talk))
        return all(word[0].casefold() in known for word in _WORD.finditer(message))


class FollowUp(Record):
    """A follow-up barely moves its thread's vector, and by itself is close to no memory."""

    similarity: float
    closeness: float

    def holds(self, cue: Cue, similarity: float, closeness: float) -> bool:
        """After a strong cue, either sign is enough."""
        signs = similarity >= self.similarity, closeness < self.closeness
        return any(signs) if cue is Cue.STRONG else all(signs)


class Gauge(NamedTuple):
    """Measures texts against each other and against a scope's memories."""

    embed: Callable[[Sequence[str]], Vectors]
    closeness: Callable[[Vectors], float]

    def follow_up(self, thread: str, message: str) -> tuple[float, float]:
        """The similarity and the closeness that `FollowUp` judges."""
        before, after, alone = self.embed([thread, f"{thread}\n{message}", message])
        return float(before @ after), self.closeness(alone)


def thread_length(messages: Sequence[str], focus: Focus, rule: FollowUp | None, gauge: Gauge) -> int:
    """How many of the messages before the last one it carries on from."""
    *earlier, message = messages
    cue = focus.cue(message)
    if not earlier or cue is Cue.NONE:
        return 0
    length = 1 + thread_length(earlier, focus, rule, gauge)
    if rule is None:
        return length if cue is Cue.STRONG else 0
    return length if rule.holds(cue, *gauge.follow_up("\n".join(earlier[-length:]), message)) else 0


def request_in(message: str, head_and_tail: str, gauge: Gauge) -> str:
    """The part of an overlong message that asks for something: one of its ends, or else `head_and_tail`."""
    parts = [*_ends(message.strip()), head_and_tail]

    def weight(part: str, vector: Vectors) -> float:
        # A question wins unless it says next to nothing by itself, as "What is wrong here?" does.
        asks = part is not head_and_tail and _QUESTION.search(part)
        return gauge.closeness(vector) * (2 if asks else 1)

    return max(zip(parts, gauge.embed(parts), strict=True), key=lambda each: weight(*each))[0]


def _ends(message: str) -> list[str]:
    """Each end's questions, and its outermost line and sentence unless that is as short as a signature."""
    head, tail = message[:_END_CHARACTERS], message[-_END_CHARACTERS:]
    last = [pieces[-1] for mark in _BREAKS if len(pieces := _split(mark, tail)) > 1]
    first = [pieces[0] for mark in _BREAKS if len(pieces := _split(mark, head)) > 1]
    unmarked = [" ".join(tail.split()[-words:]) for words in (5, 10, 20)]
    ends = []
    for whole, outermost in (
        (_split(_BREAKS[1], tail)[1:], last or unmarked),
        (_split(_BREAKS[1], head)[:-1], first),
    ):
        questions = [piece for piece in whole if _QUESTION.search(piece)]
        ends += [" ".join(questions), *(end for end in outermost if end not in questions)]
    return list(dict.fromkeys(end for end in ends if len(end) >= _LEAST_CHARACTERS or _QUESTION.search(end)))


def _split(mark: re.Pattern[str], text: str) -> list[str]:
    return [piece.strip() for piece in mark.split(text) if piece.strip()]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
