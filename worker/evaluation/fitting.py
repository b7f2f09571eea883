"""Fit rules and ceilings to the numbers that exhaustively scored turns give."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from worker.selection.focus import FollowUp
from worker.selection.rule import CROWD_RANK, MISS_COST, FactRule, Rule, SkillRule
from worker.selection.screen import Ceiling, Contest, Scored, replay

R = TypeVar("R", bound=Rule)
Numbers = NDArray[np.float64]

# The grids are coarse on purpose: a few hundred labels cannot tell finer steps apart. Ties go to the first.
_COSINE_WEIGHTS = (0.0, 10.0, 20.0, 30.0, 45.0, 60.0)
_LEXICAL_WEIGHTS = (0.0, 1.0, 2.0)
_DISCOUNTS = (0.0, 1.0, 2.0, 3.0, 4.0, -2.0)  # off the threshold of a skill without examples
_WINDOWS = (
    *product((None, 6.0, 3.0, 2.0, 1.0), [None]),
    *product((3.0, 1.0, 0.5), (6.0, 3.0, 0.0)),
)  # and crowd logits
_STEP = 0.25  # between thresholds
_BLUR = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25  # over thresholds, so that one lucky step cannot win

# Labels name only some of the facts that would help, which flatters a narrow window, and sets hold fewer
# turns that need nothing than traffic does, which flatters a low threshold. A near tie goes the other way.
_RULE_TOLERANCE = 1.03
_THRESHOLD_TOLERANCE = 1.01
_CARD_MARGIN = 2
_EXPECTILE = 0.98
_STEEPER = (1, 1.5)  # Logits level off at their lowest, which flattens a line that is fitted to them all.


class Sample(NamedTuple):
    """One kind's shortlist in one labelled turn."""

    scored: Sequence[Scored]
    right: Sequence[bool]
    wanted: int  # counts those that the shortlist missed too


class Curve(NamedTuple):
    """What each of a row of thresholds would lead to."""

    thresholds: Numbers
    misses: Numbers
    wrong_picks: Numbers

    def best(self) -> tuple[int, int]:
        """The lowest cost, and the position of the highest threshold that comes close to it."""
        costs = np.pad(MISS_COST * self.misses + self.wrong_picks, len(_BLUR) // 2, "edge")
        costs = np.convolve(costs, _BLUR, "valid").round()
        return int(costs.min()), int(np.flatnonzero(costs <= _THRESHOLD_TOLERANCE * costs.min())[-1])


class Table:
    """Samples as arrays, a turn to a row, so that a rule can be tried at every threshold at once."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        cells = np.full((len(samples), max(len(sample.scored) for sample in samples), 5), np.nan)
        for row, sample in zip(cells, samples, strict=True):
            for at, ((signals, logits), right) in enumerate(zip(sample.scored, sample.right, strict=True)):
                row[at] = max(logits), signals.cosine, signals.lexical, not signals.has_examples, right
        self.logit, self.cosine, self.lexical, self.without_examples, self.right = cells.transpose(2, 0, 1)
        self.wanted = sum(sample.wanted for sample in samples)

    def relevance(self, rule: Rule) -> Numbers:
        relevance: Numbers = (
            self.logit + rule.cosine_weight * self.cosine + rule.lexical_weight * self.lexical
        )
        return relevance

    def curve(self, rule: Rule) -> Curve:
        """Slide the rule's thresholds together. Every fact counts as not sensitive."""
        standing = np.nan_to_num(self.relevance(rule), nan=-np.inf)
        standing[self.without_examples == 1] += _discount(rule)
        eligible = np.isfinite(standing) & ((-standing).argsort(1, kind="stable").argsort(1) < rule.limit)
        if rule.window is not None:
            best = standing.max(1, keepdims=True)
            floor = best - rule.window
            if rule.crowd_logit is not None:
                head_starts = np.pad(np.nan_to_num(standing - self.logit), ((0, 0), (0, CROWD_RANK)))
                crowd = np.sort(head_starts)[:, [-CROWD_RANK]] + rule.crowd_logit
                floor = np.minimum(floor, (best + crowd) / 2)
            eligible &= standing >= floor
        values, right = standing[eligible], self.right[eligible] == 1
        thresholds = _STEP * np.arange(values.min() // _STEP - 2, values.max() // _STEP + 4)
        hits, wrong = (
            len(part) - np.sort(part).searchsorted(thresholds) for part in (values[right], values[~right])
        )
        return Curve(thresholds, (self.wanted - hits).astype(float), wrong.astype(float))


def fit_rule(samples: Sequence[Sample], start: R) -> R:
    """The weights, window and thresholds of the lowest cost. Only `start`'s type and limit carry over."""
    table = Table(samples)
    fits = []
    for weighted, (window, crowd_logit) in product(_weightings(table, start), _WINDOWS):
        rule = weighted.model_copy(update={"window": window, "crowd_logit": crowd_logit})
        curve = table.curve(rule)
        cost, at = curve.best()
        misses = curve.misses[at] if isinstance(rule, FactRule) else 0
        fits.append((cost, misses, rule.moved_to(float(curve.thresholds[at]))))
    affordable = _RULE_TOLERANCE * min(cost for cost, *_ in fits)
    *_, rule = min(
        (fit for fit in fits if fit[0] <= affordable),
        key=lambda fit: (_discount(fit[2]) != 0, fit[1], fit[0]),
    )
    if isinstance(rule, FactRule):
        # The card's margin is in logits. Relevance spreads wider, and the margin has to stretch with it.
        stretch = np.nanstd(table.relevance(rule)) / (np.nanstd(table.logit) or 1)
        return rule.model_copy(update={"sensitive_margin": round(_CARD_MARGIN * max(float(stretch), 1), 1)})
    return rule


def _discount(rule: Rule) -> float:
    return rule.threshold - rule.threshold_without_examples if isinstance(rule, SkillRule) else 0.0


def _weightings(table: Table, start: R) -> Iterator[R]:
    lexical_weights = _LEXICAL_WEIGHTS if np.nanmax(table.lexical) > 0 else (0.0,)
    mixed = np.nanmin(table.without_examples) < np.nanmax(table.without_examples)
    for cosine, lexical, discount in product(
        _COSINE_WEIGHTS, lexical_weights, _DISCOUNTS if mixed else (0.0,)
    ):
        fields = {"threshold_without_examples": 0.0 - discount} if mixed else {}
        yield type(start)(cosine_weight=cosine, lexical_weight=lexical, limit=start.limit, **fields)


def picks_needed(target: float) -> int:
    """With fewer, even a ceiling that keeps them all would lose over half of what the target allows."""
    return math.ceil(round(2 / (1 - target), 6))


def fit_ceiling(
    shortlists: Sequence[Sequence[Scored]], rule: Rule, target: float, least_picks: int
) -> Ceiling | None:
    """A ceiling expected to lose at most half of what the target allows, or None if picks are too few."""
    contests = [replay(scored, rule, None) for scored in shortlists]
    if sum(len(contest.selected()) for contest in contests) < least_picks:
        return None
    slope = _upper_slope([candidate for scored in shortlists for candidate in scored])
    slopes = (
        slope.model_copy(update={"cosine_weight": round(by * slope.cosine_weight, 1)}) for by in _STEEPER
    )
    return min(
        (_raised(slope, shortlists, contests, (1 - target) / 2) for slope in slopes),
        key=lambda ceiling: sum(replay(scored, rule, ceiling).pairs_taken for scored in shortlists),
    )


def _raised(
    slope: Ceiling, shortlists: Sequence[Sequence[Scored]], contests: Sequence[Contest], loss: float
) -> Ceiling:
    """A pick is sure to be scored if its ceiling reaches the logit that its rivals' final bar asks of it."""
    bases = []
    for scored, contest in zip(shortlists, contests, strict=True):
        for at in contest.selected():
            signals, logits = scored[at]
            rivals = {other: logit for other, logit in contest.logits.items() if other != at}
            needed = contest.rule.logit_needed(signals, contest.rule.bar(contest.shortlist, rivals))
            enough = [text for text, logit in enumerate(logits) if logit >= min(needed, max(logits))]
            bases.append(needed - max(slope.over(signals, text) for text in enough))
    # A new pick needs more than the k-th highest of n with a chance of k / (n + 1).
    k = max(1, int((len(bases) + 1) * loss))
    return slope.model_copy(update={"base": math.ceil(10 * sorted(bases)[-k]) / 10})


def _upper_slope(candidates: Sequence[Scored]) -> Ceiling:
    """How the highest logits rise with cosine and BM25: least squares, weighing those above the line most."""
    features = np.array([(1, cosine, each.lexical) for each, _ in candidates for cosine in each.text_cosines])
    logits = np.array([logit for _, own in candidates for logit in own])
    weights = np.ones(len(logits))
    for _ in range(20):
        weighted = features.T * weights
        line = np.linalg.lstsq(weighted @ features, weighted @ logits)[0]
        weights = np.where(logits > features @ line, _EXPECTILE, 1 - _EXPECTILE)
    _, cosine_weight, lexical_weight = line.round(1).tolist()
    return Ceiling(base=0.0, cosine_weight=cosine_weight, lexical_weight=lexical_weight)


def fit_follow_up(measured: Sequence[tuple[float, float, bool]]) -> FollowUp:
    """From each turn's similarity, closeness and label: the middle of the cut-offs that err least."""
    cutoffs = np.arange(101) / 100
    similarity, closeness, follows = np.array(measured).T
    holds = (similarity >= cutoffs[:, None, None]) & (closeness < cutoffs[:, None])
    errors = (holds != follows).sum(axis=2)
    best = np.argwhere(errors == errors.min())
    row, column = best[np.abs(best - best.mean(axis=0)).sum(axis=1).argmin()]
    return FollowUp(similarity=cutoffs[row], closeness=cutoffs[column])
