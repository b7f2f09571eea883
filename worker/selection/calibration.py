"""The profile's `[calibration]` table."""

from recallq.fields import Record
from worker.selection.focus import FollowUp
from worker.selection.rule import FactRule, SkillRule
from worker.selection.screen import Screen


class Calibration(Record):
    """How scores become a selection, and the fingerprints of the models that this was fitted to."""

    reranker: str | None = None
    revision: str | None = None
    facts: FactRule = FactRule()
    skills: SkillRule = SkillRule()
    follow_up: FollowUp | None = None
    screen: Screen | None = None

    @property
    def uses_cosines(self) -> bool:
        return bool(self.facts.cosine_weight or self.skills.cosine_weight or self.follow_up or self.screen)
