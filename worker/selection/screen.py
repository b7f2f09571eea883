"""The screen: which pairs are worth scoring, and in what order. It sees numbers only."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from recallq.fields import Record
from worker.selection.rule import Rule, Signals

# Rounds double from here. The size is fixed so that no result depends on the number of lanes.
_FIRST_ROUND = 2

Pair = tuple[int, int]  # a candidate's position in its shortlist, and that of one of its texts


class Ceiling(Record):
    """The highest logit that a pair can plausibly get, given its cosine and BM25 score."""

    base: float
    cosine_weight: float = 0.0
    lexical_weight: float = 0.0

    def over(self, signals: Signals, text: int) -> float:
        return (
            self.base
            + self.cosine_weight * signals.text_cosines[text]
            + self.lexical_weight * signals.lexical
        )


class Screen(Record):
    """Skips a pair that would not be selected even at its ceiling. A kind without one is scored in full."""

    target: Annotated[float, Field(gt=0, lt=1)] = 0.98
    audit_share: Annotated[float, Field(ge=0, le=1)] = 0.02
    facts: Ceiling | None = None
    skills: Ceiling | None = None


class Scored(NamedTuple):
    signals: Signals
    logits: tuple[float, ...]  # one for each of its texts


class Evidence(Record):
    """What a turn that was scored in full leaves behind: numbers, and never a text, an id or a version."""

    facts: tuple[Scored, ...]
    skills: tuple[Scored, ...]
    selected: int
    kept: int  # how many of those the profile's screen would have selected too


class Contest:
    """One kind's shortlist while it is scored."""

    def __init__(self, shortlist: Sequence[Signals], rule: Rule, ceiling: Ceiling | None) -> None:
        self.shortlist = shortlist
        self.rule = rule
        self.logits: dict[int, float] = {}  # each candidate's best so far
        self.pairs_taken = 0
        self._ceiling = ceiling
        self._round = _FIRST_ROUND
        # Every candidate's nearest text comes before any other text.
        self.waiting = sorted(
            ((at, text) for at, signals in enumerate(shortlist) for text in range(len(signals.text_cosines))),
            key=lambda pair: (pair[1], -rule.head_start(shortlist[pair[0]])),
        )

    def next_round(self) -> list[Pair]:
        """Take the pairs to score next, most promising first. There are none once the contest is decided."""
        size = len(self.waiting)
        if self._ceiling:
            self._drop_hopeless(self._ceiling)
            size, self._round = self._round, 2 * self._round
        taken, self.waiting = self.waiting[:size], self.waiting[size:]
        self.pairs_taken += len(taken)
        return taken

    def record(self, at: int, logit: float) -> None:
        self.logits[at] = max(logit, self.logits.get(at, logit))

    def selected(self) -> list[int]:
        fates = self.rule.decide(self.shortlist, self.logits)
        return [at for at, fate in fates.items() if fate == "selected"]

    def _drop_hopeless(self, ceiling: Ceiling) -> None:
        bar = self.rule.bar(self.shortlist, self.logits)
        hope = {}
        for at, text in self.waiting:
            signals = self.shortlist[at]
            needed = max(self.rule.logit_needed(signals, bar), self.logits.get(at, -math.inf))
            hope[at, text] = ceiling.over(signals, text) - needed
        self.waiting = sorted((pair for pair in hope if hope[pair] >= 0), key=lambda pair: -hope[pair])


def replay(scored: Sequence[Scored], rule: Rule, ceiling: Ceiling | None) -> Contest:
    """How a shortlist whose logits are all known would have fared under a rule and a ceiling."""
    contest = Contest([candidate.signals for candidate in scored], rule, ceiling)
    while pairs := contest.next_round():
        for at, text in pairs:
            contest.record(at, scored[at].logits[text])
    return contest
