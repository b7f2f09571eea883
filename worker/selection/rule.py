"""The rule that turns a shortlist's logits into a selection. It sees numbers only."""

import heapq
import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from recallq.fields import Record
from recallq.results import Fate

Kind = Literal["facts", "skills"]
KINDS: tuple[Kind, Kind] = ("facts", "skills")
MISS_COST = 3  # in wrong picks, as on the Stem reranker's card
CROWD_RANK = 6


class Signals(NamedTuple):
    """What is known of a candidate before the reranker has seen it."""

    cosine: float
    lexical: float  # log(1 + BM25), so that a long query cannot inflate it
    text_cosines: tuple[float, ...]  # one for each of its pairs, nearest first
    sensitive: bool = False
    has_examples: bool = False


_UNRELATED = [Signals(0.0, 0.0, (), has_examples=True)] * CROWD_RANK  # the crowd of a short shortlist


class Rule(Record):
    """A candidate's relevance is its best logit plus its weighted cosine and BM25 score."""

    threshold: float = 0.0
    cosine_weight: float = 0.0
    lexical_weight: float = 0.0
    window: Annotated[float, Field(ge=0)] | None = None
    crowd_logit: float | None = None
    limit: Annotated[int, Field(ge=1)]

    def threshold_for(self, signals: Signals) -> float:
        return self.threshold

    def moved_to(self, threshold: float) -> Self:
        return self.model_copy(update={"threshold": threshold})

    def head_start(self, signals: Signals) -> float:
        """The part of relevance that needs no reranker."""
        return self.cosine_weight * signals.cosine + self.lexical_weight * signals.lexical

    def standing(self, signals: Signals, logit: float) -> float:
        """What candidates are ranked by, and what the window is measured in."""
        return logit + self.head_start(signals)

    def passes(self, signals: Signals, logit: float) -> bool:
        return logit + self.head_start(signals) >= self.threshold_for(signals)

    def floor(self, shortlist: Sequence[Signals], best: float) -> float:
        """Where the window ends: a fixed way below the best, or halfway down to the crowd if that is lower.

        The crowd is the sixth candidate, as it would stand with `crowd_logit`. So a few memories that stand
        clear of the rest, such as two allergies, are selected together, and of many alike only the best.
        """
        if self.window is None:
            return -math.inf
        if self.crowd_logit is None:
            return best - self.window
        standings = (self.standing(signals, self.crowd_logit) for signals in [*shortlist, *_UNRELATED])
        return min(best - self.window, (best + heapq.nlargest(CROWD_RANK, standings)[-1]) / 2)

    def bar(self, shortlist: Sequence[Signals], logits: dict[int, float]) -> float:
        """The standing that the window and the limit ask of one more candidate. More logits only raise it."""
        scored = ((shortlist[at], logit) for at, logit in logits.items())
        passed = sorted((self.standing(*each) for each in scored if self.passes(*each)), reverse=True)
        by_window = self.floor(shortlist, passed[0]) if passed else -math.inf
        return max(by_window, passed[self.limit - 1]) if len(passed) >= self.limit else by_window

    def logit_needed(self, signals: Signals, bar: float) -> float:
        return max(self.threshold_for(signals) - self.head_start(signals), bar - self.standing(signals, 0))

    def decide(self, shortlist: Sequence[Signals], logits: dict[int, float]) -> dict[int, Fate]:
        """The fate of each candidate that has a logit, by its position in the shortlist, best first."""
        standings = {at: self.standing(shortlist[at], logit) for at, logit in logits.items()}
        fates: dict[int, Fate] = {}
        floor, room = -math.inf, self.limit
        for at in sorted(standings, key=lambda at: (-standings[at], at)):
            if not self.passes(shortlist[at], logits[at]):
                fates[at] = "below_threshold"
            elif standings[at] < floor:
                fates[at] = "outside_window"
            elif not room:
                fates[at] = "over_limit"
            else:
                fates[at] = "selected"
                room -= 1
                floor = max(floor, self.floor(shortlist, standings[at]))
        return fates


class FactRule(Rule):
    sensitive_margin: Annotated[float, Field(ge=0)] = 2.0
    limit: Annotated[int, Field(ge=1)] = 16

    def threshold_for(self, signals: Signals) -> float:
        return self.threshold + self.sensitive_margin if signals.sensitive else self.threshold

    def standing(self, signals: Signals, logit: float) -> float:
        """A window decides more often than the threshold does, so the margin has to count there too."""
        margin = self.sensitive_margin if signals.sensitive and self.window is not None else 0
        return super().standing(signals, logit) - margin


class SkillRule(Rule):
    threshold_without_examples: float = 0.0
    limit: Annotated[int, Field(ge=1)] = 2

    def threshold_for(self, signals: Signals) -> float:
        return self.threshold if signals.has_examples else self.threshold_without_examples

    def moved_to(self, threshold: float) -> Self:
        without = self.threshold_without_examples + threshold - self.threshold
        return self.model_copy(update={"threshold": threshold, "threshold_without_examples": without})

    def standing(self, signals: Signals, logit: float) -> float:
        """The margin over its own threshold, so that skills with and without examples compete fairly."""
        return super().standing(signals, logit) - self.threshold_for(signals)
