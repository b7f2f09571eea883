"""From judged candidates to a selection: the limits, what repeats another fact, and what updates one."""

import math
from collections.abc import Container, Iterator, Sequence

import numpy as np

from recallq.requests import Turn
from worker.selection.bank import bank_for
from worker.selection.related import duplicates, likely_updates, likeness, near_copies, rest_of_a_list
from worker.selection.selector import Selector
from worker.selection.sentences import calls_skill
from worker.selection.shortlist import Candidate

_UPDATE_ALLOWANCE = 2  # in log-odds


class FactPicker:
    def __init__(self, facts: Sequence[Candidate], selector: Selector) -> None:
        self._facts, self._count_tokens = facts, selector.embedder.tokens.count
        self._repeats = duplicates(facts, selector.language)
        self._unique = [fact for fact in facts if fact not in self._repeats]
        # Under logit thresholds the reranker alone decides, so nothing joins a selection below its bar.
        self._is_fitted = selector.calibration.is_fitted
        to_subjects = bank_for(selector.embedder).subjects if self._is_fitted else None
        self._likeness = likeness(self._unique, to_subjects)
        self._updates = likely_updates(self._unique, self._likeness)

    def pick(self, turn: Turn, limit: int, excluded: Container[int]) -> list[Candidate]:
        """Give each fact its fate, and return them all, with the selected ones first and in order."""
        for repeat, kept in self._repeats.items():
            kept.strength = max(kept.strength, repeat.strength)
        in_prompt = {self._repeats.get(fact, fact) for fact in self._facts if fact.version in excluded}
        ranked = sorted(self._facts, key=lambda fact: -fact.strength)
        places = limit if turn.limit is None else turn.limit
        tokens = math.inf if turn.max_tokens is None else turn.max_tokens
        selected: list[Candidate] = []
        for fact in self._wanted(ranked, fill=turn.fill):
            for group in self._groups(fact):
                new = [each for each in group if each not in in_prompt and each not in selected]
                size = 0 if tokens == math.inf else sum(self._count_tokens(each.entry.whole) for each in new)
                if len(new) <= places and size <= tokens:
                    selected += new
                    places, tokens = places - len(new), tokens - size
                    break

        for fact in ranked:
            if fact in self._repeats:
                fact.fate = "duplicate"
            elif fact in in_prompt:
                fact.fate = "excluded"
            else:
                _settle(fact, selected)
        return list(dict.fromkeys([*selected, *ranked]))

    def _wanted(self, ranked: Sequence[Candidate], *, fill: bool) -> list[Candidate]:
        """Best first, but a near copy of a better fact goes behind the facts that say something new."""
        listed = rest_of_a_list(self._unique, self._likeness) if self._is_fitted else []
        below_bar = {fact for fact in (self._unique if fill else listed) if not fact.entry.sensitive}
        wanted = [fact for fact in ranked if fact in below_bar or (fact.passes and fact not in self._repeats)]
        if len(wanted) < 2 or not self._is_fitted:
            return wanted
        copies = {wanted[at] for at in np.tril(near_copies(wanted), -1).nonzero()[0].tolist()}
        return sorted(wanted, key=lambda fact: (not fact.passes, fact in copies))

    def _groups(self, fact: Candidate) -> Iterator[list[Candidate]]:
        """What to take for a fact: it with all its updates, and then less and less if there is no room."""
        chain = [fact]
        for each in chain:
            chain += [
                update for update in self._updates[each] if update not in chain and self._may_join(update)
            ]
        yield chain
        if len(chain) > 1:
            update = max(chain[1:], key=lambda each: each.strength)
            yield [fact, update]
            # It is only a guess, so the update takes the one place only if it bears on the turn too.
            yield [update if update.strength >= min(update.bar, fact.strength) - _UPDATE_ALLOWANCE else fact]

    def _may_join(self, update: Candidate) -> bool:
        return update.passes or (self._is_fitted and not update.entry.sensitive)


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
