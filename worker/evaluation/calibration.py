"""Fit a profile's calibration to labelled sets, and check the fit on scopes that it has not seen."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recallq.errors import InvalidInput
from recallq.fields import Record
from worker.evaluation.figures import MISS_COSTS, Judged, figures
from worker.evaluation.fitting import Sample, fit_match, fit_odds, shifted
from worker.evaluation.sets import LabelledSet
from worker.evaluation.trials import Trial, trials_of
from worker.profiles.loaded import Loaded
from worker.profiles.profile import Profile, misfit
from worker.selection import by_logit, by_relevance
from worker.selection.calibration import Calibration
from worker.selection.relevance import Relevance
from worker.selection.rule import KINDS, FactRule, Kind, Rule, SkillRule
from worker.selection.screen import Screen
from worker.selection.screen_fitting import fit_ceiling, picks_needed

LEAST_TURNS = 10  # of a kind, each with a wanted memory in its shortlist

_STARTING = Calibration(
    facts=FactRule(threshold=0.05, relevance=Relevance(), sensitive_margin=2.75),
    skills=SkillRule(threshold=0.15, limit=4, relevance=Relevance()),
)
_BARS = np.arange(-12, 12, 0.02)  # logits, or log-odds
_EVENING_ROUNDS = 3
_LOG_ODDS_A_LOG_PICK = 2  # about what it takes to multiply the picks by e
_LABELS_TO_MOVE_A_BAR = 100  # halfway
_SMOOTHING = 25  # bars, so that one lucky step cannot win


class Goal(NamedTuple):
    """What sets the thresholds: the number of facts a turn in every set, or else the cost of a miss."""

    facts_a_turn: float | None = None
    miss_cost: float | None = None
    skill_miss_cost: float | None = None


class Validation(Record):
    """One kind of one set, under fits that had not seen its scope, and under the starting profile."""

    set: str
    kind: Kind
    turns: int
    recall: float | None
    picks_a_turn: float
    precision: float | None
    cost: int
    pairs_a_turn: float
    recall_before: float | None
    picks_a_turn_before: float | None


class Fitted(NamedTuple):
    profile: Profile
    trials: list[Trial]
    held_out: list[Validation]
    notes: list[str]


def calibrate(
    sets: Sequence[LabelledSet], loaded: Loaded, goal: Goal, target: float, advance: Callable[[], None]
) -> Fitted:
    """The rule keeps its form, and a profile with no calibration gets a fitted relevance."""
    profile = loaded.profile
    start = _STARTING if profile.calibration == Calibration() else profile.calibration
    selector = loaded.selector._replace(calibration=start)
    trials = [trial for labelled in sets for trial in trials_of(labelled, selector, advance)]
    kinds = [kind for kind in KINDS if _informative([t for t in trials if t.kind == kind]) >= LEAST_TURNS]
    # One rule has to serve facts with and without examples, and turns with and without a history.
    for labelled in sets if start.is_fitted else ():
        for bare in map(labelled.without_examples, (1, 2)):
            if bare is not labelled:
                trials += [
                    trial for trial in trials_of(bare, selector, lambda: None) if trial.kind == "facts"
                ]
        if (later := labelled.mid_conversation()) is not labelled:
            trials += trials_of(later, selector, lambda: None)
    by_kind = {kind: [trial for trial in trials if trial.kind == kind] for kind in kinds}
    if not by_kind:
        raise InvalidInput(
            f"Fitting needs {LEAST_TURNS} turns with a wanted fact in the shortlist, or as many for skills. "
            "Label more turns; a few hundred give a dependable fit."
        )
    notes = [
        f"Too few labels for {kind}, so their rule is unchanged." for kind in KINDS if kind not in by_kind
    ]
    rules: dict[str, Rule] = {}
    held_out: list[Validation] = []
    for kind, own in by_kind.items():
        old: Rule = getattr(start, kind)
        own_goal = goal if kind == "facts" else Goal(miss_cost=goal.skill_miss_cost)
        rules[kind] = fit_rule(own, old, own_goal)
        after = dict(cross_validate(own, old, own_goal))
        before = None if misfit(profile) else {at: own[at].judge(old) for at in after}
        held_out += _validations(own, after, before)
        if before and not _is_better(list(after.values()), list(before.values()), own_goal):
            notes.append(
                f"For {kind}, the result is no better than {profile.name}. Keep that, or label more turns."
            )
    calibration = start.model_copy(update=rules)
    screen = None if start.is_fitted else _screen(by_kind, calibration, target)
    return Fitted(recalibrated(profile, calibration, screen), trials, held_out, notes)


def recalibrated(profile: Profile, calibration: Calibration, screen: Screen | None) -> Profile:
    changes = {"reranker": profile.reranker.fingerprint, "revision": profile.revision, "screen": screen}
    # What counts as an answer to a search was fitted to the old models too.
    search = profile.search.model_copy(update={"answer": None}) if misfit(profile) else profile.search
    return profile.model_copy(
        update={"calibration": calibration.model_copy(update=changes), "search": search}
    )


def fit_rule(trials: Sequence[Trial], start: Rule, goal: Goal) -> Rule:
    if start.relevance is None:
        return _with_threshold(trials, start, goal)
    sizes = Counter(trial.set_name for trial in trials)
    by_set: dict[str, list[Sample]] = {name: [] for name in sizes}
    for trial in trials:
        assert isinstance(trial.shortlist, by_relevance.Measured)
        weight = len(trials) / len(sizes) / sizes[trial.set_name]  # Each set counts alike, whatever its size.
        by_set[trial.set_name].append(Sample(trial.shortlist.features, np.array(trial.needed, float), weight))
    samples = [sample for own in by_set.values() for sample in own]
    relevance = fit_odds(samples, fit_match(samples, start.relevance))
    rule = _with_threshold(trials, start.model_copy(update={"relevance": relevance}), goal)
    if goal.facts_a_turn is None or len(by_set) == 1:
        return rule
    # One threshold has to hold every set to the number of facts. Sets differ in how fully they are labelled,
    # which would leave some far below it, so their numbers are evened out.
    for _ in range(_EVENING_ROUNDS):
        picks = np.log(np.array(list(_picks_a_turn(trials, rule).values())) + 0.5)
        relevance = shifted(relevance, list(by_set.values()), _LOG_ODDS_A_LOG_PICK * (picks.mean() - picks))
        rule = rule.model_copy(update={"relevance": relevance})
    return _with_threshold(trials, rule, goal)


def _with_threshold(trials: Sequence[Trial], rule: Rule, goal: Goal) -> Rule:
    if (most := goal.facts_a_turn) is None:
        return rule.with_bar(_cheapest_bar(trials, rule, goal.miss_cost or MISS_COSTS[trials[0].kind]))
    at = bisect_left(
        _BARS, True, key=lambda bar: max(_picks_a_turn(trials, rule.with_bar(bar)).values()) <= most
    )
    return rule.with_bar(float(_BARS[min(at, len(_BARS) - 1)]))


def cross_validate(trials: Sequence[Trial], start: Rule, goal: Goal) -> Iterator[tuple[int, Judged]]:
    """Each trial's position, and how it fares under a rule that was fitted without its fold."""
    for fold in sorted({trial.fold for trial in trials}):
        if _informative(others := [trial for trial in trials if trial.fold != fold]):
            rule = fit_rule(others, start, goal)
            yield from ((at, trial.judge(rule)) for at, trial in enumerate(trials) if trial.fold == fold)


def _informative(trials: Sequence[Trial]) -> int:
    return sum(any(trial.needed) for trial in trials)


def _picks_a_turn(trials: Sequence[Trial], rule: Rule) -> dict[str, float]:
    picks = defaultdict(list)
    for trial in trials:
        picks[trial.set_name].append(len(trial.judge(rule).picked))
    return {name: sum(own) / len(own) for name, own in picks.items()}


def _cheapest_bar(trials: Sequence[Trial], rule: Rule, miss_cost: float) -> float:
    """A pick is a gain if it is needed, and a loss if not. Limits and updates are too rare to count here."""
    highest_bars, gains = [], []
    for trial in trials:
        for candidate, needed in zip(trial.shortlist.judge(rule), trial.needed, strict=True):
            highest_bars.append(candidate.strength - candidate.bar + rule.bar())
            gains.append(miss_cost if needed else -1)
    by_bar, _ = np.histogram(np.clip(highest_bars, _BARS[0], _BARS[-1]), _BARS, weights=gains)
    totals = np.pad(by_bar[::-1].cumsum()[::-1], _SMOOTHING // 2, "edge")
    smooth = np.convolve(totals, np.ones(_SMOOTHING), "valid")
    best = np.flatnonzero(smooth == smooth.max())
    # A few labels cannot place a threshold, so it stays near where a true probability would put it.
    labels = sum(gain > 0 for gain in gains)
    expected = -math.log(miss_cost) if rule.relevance else rule.bar()
    return float(np.average([_BARS[best[len(best) // 2]], expected], weights=[labels, _LABELS_TO_MOVE_A_BAR]))


def _screen(by_kind: dict[Kind, list[Trial]], calibration: Calibration, target: float) -> Screen | None:
    """Fitted anew, since an old ceiling was for other thresholds."""
    ceilings = {}
    for kind, trials in by_kind.items():
        shortlists = [
            own.scored() or () for trial in trials if isinstance(own := trial.shortlist, by_logit.Shortlist)
        ]
        ceilings[kind] = fit_ceiling(shortlists, getattr(calibration, kind), target, picks_needed(target))
    old = calibration.screen or Screen()
    return Screen(target=target, audit_share=old.audit_share, **ceilings) if any(ceilings.values()) else None


def _is_better(after: Sequence[Judged], before: Sequence[Judged], goal: Goal) -> bool:
    if goal.facts_a_turn is None:
        costs = [sum(each.cost(goal.miss_cost) for each in own) for own in (after, before)]
        return costs[0] < costs[1]
    was_over = sum(len(each.picked) for each in before) > goal.facts_a_turn * len(before)
    return was_over or sum(each.found for each in after) > sum(each.found for each in before)


def _validations(
    trials: Sequence[Trial], after: dict[int, Judged], before: dict[int, Judged] | None
) -> Iterator[Validation]:
    by_set = defaultdict(list)
    for at in sorted(after):
        by_set[trials[at].set_name].append(at)
    for name, positions in by_set.items():
        new = figures(trials[0].kind, "all", [after[at] for at in positions])
        old = figures(trials[0].kind, "all", [before[at] for at in positions]) if before else None
        yield Validation(
            set=name,
            **new.model_dump(include=set(Validation.model_fields)),
            recall_before=old.recall if old else None,
            picks_a_turn_before=old.picks_a_turn if old else None,
        )
