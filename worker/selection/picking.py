"""From judged candidates to a selection: the limits, what repeats another fact, and what updates one."""

import math
from collections.abc import Container, Sequence

from recallq.requests import Turn
from worker.selection.associations import associations_for
from worker.selection.related import duplicates, likely_updates, likeness, rest_of_a_list
from worker.selection.selector import Selector
from worker.selection.sentences import calls_skill
from worker.selection.shortlist import Candidate


class FactPicker:
    def __init__(self, facts: Sequence[Candidate], selector: Selector) -> None:
        self._facts, self._count_tokens = facts, selector.embedder.tokens.count
        self._repeats = duplicates(facts, selector.language)
        self._unique = [fact for fact in facts if fact not in self._repeats]
        # Under logit thresholds the reranker alone decides, so nothing joins a selection below its bar.
        self._is_fitted = selector.calibration.is_fitted
        to_subjects = associations_for(selector.embedder).subjects if self._is_fitted else None
        self._likeness = likeness(self._unique, to_subjects)
        self._updates = likely_updates(self._unique, self._likeness)

    def pick(self, turn: Turn, limit: int, excluded: Container[int]) -> list[Candidate]:
        """Give each fact its fate, and return them all, with the selected ones first and in order."""
        for repeat, kept in self._repeats.items():
            kept.strength = max(kept.strength, repeat.strength)
        in_prompt = {self._repeats.get(fact, fact) for fact in self._facts if fact.version in excluded}
        ranked = sorted(self._facts, key=lambda fact: -fact.strength)
        extra = self._unique if turn.fill else rest_of_a_list(self._unique, self._likeness) * self._is_fitted
        eligible = {fact for fact in extra if not fact.entry.sensitive}
        wanted = [fact for fact in ranked if fact in eligible or (fact.passes and fact not in self._repeats)]

        places = limit if turn.limit is None else turn.limit
        tokens = math.inf if turn.max_tokens is None else turn.max_tokens
        selected: list[Candidate] = []
        for fact in wanted:
            group = [
                each for each in self._with_updates(fact) if each not in in_prompt and each not in selected
            ]
            # With no room for both, an update that would be selected anyway takes the outdated fact's place.
            for attempt in (group, [each for each in group if each.passes or each is fact][-1:]):
                size = (
                    0 if tokens == math.inf else sum(self._count_tokens(each.entry.whole) for each in attempt)
                )
                if len(attempt) <= places and size <= tokens:
                    selected += attempt
                    places, tokens = places - len(attempt), tokens - size
                    break

        for fact in ranked:
            if fact in self._repeats:
                fact.fate = "duplicate"
            elif fact in in_prompt:
                fact.fate = "excluded"
            else:
                _settle(fact, selected)
        return list(dict.fromkeys([*selected, *ranked]))

    def _with_updates(self, fact: Candidate) -> list[Candidate]:
        """The fact, its likely updates, theirs, and so on."""
        group = [fact]
        for each in group:
            for update in self._updates[each]:
                if update not in group and (
                    update.passes or (self._is_fitted and not update.entry.sensitive)
                ):
                    group.append(update)
        return group


def pick_skills(
    skills: Sequence[Candidate], turn: Turn, limit: int, excluded: Container[int]
) -> list[Candidate]:
    """Like `FactPicker.pick`. Skills compete by their margin, since each may have a bar of its own."""
    called = [skill for skill in skills if calls_skill(turn.message, skill.entry.manual_name)]
    ranked = sorted(skills, key=lambda skill: skill.bar - skill.strength)
    wanted = dict.fromkeys([*called, *(skill for skill in ranked if skill.passes)])
    selected = [skill for skill in wanted if skill.version not in excluded][:limit]
    for skill in skills:
        if skill.version in excluded:
            skill.fate = "excluded"
        else:
            _settle(skill, selected)
    return list(dict.fromkeys([*selected, *ranked]))


def _settle(candidate: Candidate, selected: Container[Candidate]) -> None:
    """One that the reranker failed to score keeps the fate that says why."""
    if candidate in selected:
        candidate.fate = "selected"
    elif candidate.logit is not None or candidate.fate not in ("screened", "unscored", "rejected"):
        candidate.fate = "over_limit" if candidate.passes else "below_threshold"
