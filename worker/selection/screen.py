"""The screen: which pairs are worth scoring under a logit threshold. It sees numbers only."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from recallq.fields import Record
from worker.selection.rule import Rule


class Signals(NamedTuple):
    """What is known of a candidate before the reranker has seen it."""

    lexical: float  # log(1 + BM25), so that a long query cannot inflate it
    cosines: tuple[float, ...]  # one for each of its pairs, nearest first
    sensitive: bool = False
    has_examples: bool = False

    def bar(self, rule: Rule) -> float:
        return rule.bar(sensitive=self.sensitive, has_examples=self.has_examples)


class Ceiling(Record):
    """The highest logit that a pair can plausibly get, given its cosine and BM25 score."""

    base: float
    cosine_weight: float = 0.0
    lexical_weight: float = 0.0

    def over(self, signals: Signals, text: int) -> float:
        return self.base + self.cosine_weight * signals.cosines[text] + self.lexical_weight * signals.lexical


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

    facts: tuple[Scored, ...] = ()
    skills: tuple[Scored, ...] = ()


def replay(scored: Sequence[Scored], rule: Rule, ceiling: Ceiling | None) -> tuple[set[int], int]:
    """The positions that a shortlist whose logits are all known would have selected, and its pairs scored."""
    margins, pairs = {}, 0
    for at, (signals, logits) in enumerate(scored):
        bar = signals.bar(rule)
        seen = [
            logit for text, logit in enumerate(logits) if not ceiling or ceiling.over(signals, text) >= bar
        ]
        pairs += len(seen)
        if seen and max(seen) >= bar:
            margins[at] = max(seen) - bar
    return set(sorted(margins, key=lambda at: -margins[at])[: rule.limit]), pairs
