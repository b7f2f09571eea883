"""Fit a screen to the numbers of turns that were scored in full. It needs no labels."""

import math
from collections.abc import Sequence

import numpy as np

from worker.selection.rule import Rule
from worker.selection.screen import Ceiling, Scored, replay


def picks_needed(target: float) -> int:
    """With fewer, the ceiling would hang on the one least likely pick."""
    return math.ceil(round(3 / (1 - target), 6))


def fit_ceiling(
    shortlists: Sequence[Sequence[Scored]], rule: Rule, target: float, least_picks: int
) -> Ceiling | None:
    """The cheapest ceiling that is expected to lose 60% of what the target allows, given enough picks."""
    rows = [
        (cosine, signals.lexical, signals.bar(rule), at in picks and logit == max(logits))
        for scored in shortlists
        for picks in [replay(scored, rule, None)[0]]
        for at, (signals, logits) in enumerate(scored)
        for cosine, logit in zip(signals.cosines, logits, strict=True)
    ]
    cosines, lexical, bars, picked = np.array(rows).reshape(-1, 4).T
    if picked.sum() < max(least_picks, 1):
        return None
    # A new pick lies below the k-th lowest of n with a chance of k / (n + 1).
    k = max(1, int((picked.sum() + 1) * (1 - target) * 0.6))
    fits = []
    for cosine_weight in (20.0, 40.0):
        for lexical_weight in (0.0, 1.0, 2.0, 4.0, 8.0):
            room = cosine_weight * cosines + lexical_weight * lexical - bars
            base = math.ceil(-100 * np.sort(room[picked == 1])[k - 1]) / 100
            ceiling = Ceiling(base=base, cosine_weight=cosine_weight, lexical_weight=lexical_weight)
            fits.append((np.count_nonzero(room + base >= 0), ceiling))
    return min(fits, key=lambda fit: fit[0])[1]
