"""The screen: which pairs are worth scoring, and in what order. It sees numbers only."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from recallq.fields import Record
from worker.rules import Rule, Signals

ROUND = 2


class Ceiling(Record):
    """The highest logit that a pair can plausibly get, as a weighted sum of what is known without it."""

    base: float
    cosine: float = 0.0
    gap: float = 0.0
    lexical: float = 0.0


class Screen(Record):
    """A kind without a ceiling is scored in full."""

    target: Annotated[float, Field(gt=0, le=1)] = 0.98
    audit_share: Annotated[float, Field(ge=0, le=1)] = 0.02
    facts: Ceiling | None = None
    skills: Ceiling | None = None


class Scored(NamedTuple):
    signals: Signals
    logits: tuple[float, ...]


class Evidence(Record):
    """What a turn that was scored in full leaves behind: numbers, and never a text, an id or a version."""

    facts: tuple[Scored, ...]
    skills: tuple[Scored, ...]
    selected: int
    kept: int  # how many of those the profile's screen would have selected too


class Contest:
    """One kind's shortlist while it is scored. A pair is a candidate's position and that of its text."""

    def __init__(self, shortlist: Sequence[Signals], rule: Rule, ceiling: Ceiling | None = None) -> None:
        self.shortlist = shortlist
        self.rule = rule
        self.ceiling = ceiling
        self.logits: dict[int, float] = {}  # each candidate's best so far
        self.untried = sorted(
            ((at, text) for at, signals in enumerate(shortlist) for text in range(len(signals.text_cosines))),
            key=lambda pair: (pair[1], -rule.head_start(shortlist[pair[0]]), pair[0]),
        )

    def next_round(self) -> list[tuple[int, int]]:
        """Take the pairs to score next, most promising first."""
        taken = list(self.untried)
        self.untried = [pair for pair in self.untried if pair not in taken]
        return taken

    def record(self, at: int, logit: float) -> None:
        self.logits[at] = max(logit, self.logits.get(at, logit))

    def selected(self) -> list[int]:
        return [
            at for at, fate in self.rule.decide(self.shortlist, self.logits).items() if fate == "selected"
        ]
