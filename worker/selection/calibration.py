"""The profile's `[calibration]` table."""

from typing import Self

from pydantic import model_validator

from recallq.fields import Record
from worker.selection.rule import FactRule, SkillRule
from worker.selection.screen import Screen


class Calibration(Record):
    """How scores become a selection, and the fingerprints of the models that this was fitted to."""

    reranker: str | None = None
    revision: str | None = None
    facts: FactRule = FactRule()
    skills: SkillRule = SkillRule()
    screen: Screen | None = None

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        if (self.facts.relevance is None) != (self.skills.relevance is None):
            raise ValueError("facts and skills must both have a fitted relevance, or both a logit threshold")
        if self.is_fitted and self.screen:
            raise ValueError("screen is for logit thresholds; a fitted relevance scores few pairs by itself")
        return self

    @property
    def is_fitted(self) -> bool:
        """Whether a fitted relevance decides, and not the reranker's logit alone."""
        return self.facts.relevance is not None

    @property
    def uses_cosines(self) -> bool:
        return self.is_fitted or self.screen is not None
