"""The profile's `[calibration.facts]` and `[calibration.skills]`: what a memory needs to be selected."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from recallq.fields import Record
from worker.selection.relevance import Relevance, probability

Kind = Literal["facts", "skills"]
KINDS: tuple[Kind, Kind] = ("facts", "skills")


class Rule(Record):
    """With `relevance`, the threshold is a fitted probability. Without, it is the reranker's logit."""

    threshold: float = 0.0
    limit: Annotated[int, Field(ge=1)]
    relevance: Relevance | None = None

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        if self.relevance and not 0 < self.threshold < 1:
            raise ValueError("threshold must be a probability between 0 and 1, since the rule is fitted")
        return self

    def bar(self, *, sensitive: bool = False, has_examples: bool = True) -> float:
        """The least logit, or the least log-odds, of a memory that is selected."""
        return math.log(self.threshold / (1 - self.threshold)) if self.relevance else self.threshold

    def with_bar(self, bar: float) -> Self:
        """The same rule, with all its bars moved together."""
        threshold = float(f"{probability(bar):.4g}") if self.relevance else round(bar, 2)
        return self.model_copy(update={"threshold": threshold})


class FactRule(Rule):
    limit: Annotated[int, Field(ge=1)] = 16
    sensitive_margin: Annotated[float, Field(ge=0)] = 2.0

    def bar(self, *, sensitive: bool = False, has_examples: bool = True) -> float:
        return super().bar() + self.sensitive_margin * sensitive


class SkillRule(Rule):
    limit: Annotated[int, Field(ge=1)] = 2
    threshold_without_examples: float = 0.0  # A fitted rule has only the one threshold.

    def bar(self, *, sensitive: bool = False, has_examples: bool = True) -> float:
        return super().bar() if has_examples or self.relevance else self.threshold_without_examples

    def with_bar(self, bar: float) -> Self:
        without = 0.0 if self.relevance else round(self.threshold_without_examples + bar - self.threshold, 2)
        return super().with_bar(bar).model_copy(update={"threshold_without_examples": without})
