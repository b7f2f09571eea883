"""Fit the weights of a relevance to labelled shortlists, by logistic regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worker.selection.relevance import Features, Match, Numbers, Odds

# How strongly the weights are held at those that the fit starts from. A few dozen labels barely move them,
# and a few hundred outweigh it.
_PRIOR = 5.0
_NEWTON_STEPS = 30
_ROUNDS = 3


class Sample(NamedTuple):
    """One kind's shortlist in one labelled turn."""

    features: Features
    needed: Numbers  # 1 or 0 for each candidate
    weight: float


def fit_relevance(samples: Sequence[Sample], match: Match, odds: Odds) -> tuple[Match, Odds]:
    """Fit the match to what sets needed candidates apart within a shortlist, and then the odds."""
    needed = np.concatenate([sample.needed for sample in samples])
    weights = np.concatenate([np.full(len(sample.needed), sample.weight) for sample in samples])

    whole_messages = [sample.features.match[0] for sample in samples]
    within = np.concatenate([features - features.mean(0) for features in whole_messages])
    with_constant = np.pad(within, ((0, 0), (1, 0)), constant_values=1)
    match = match.with_values(_logistic(with_constant, needed, weights, np.array([-4, *match.array]))[1:])

    # Labels do not say which request needs a candidate, so each round takes the one that suits it best.
    by_request = [sample.features.odds(match) for sample in samples]
    fitted = odds.array
    for _ in range(_ROUNDS):
        best = [own[(own @ fitted).argmax(0), np.arange(own.shape[1])] for own in by_request]
        fitted = _logistic(np.concatenate(best), needed, weights, odds.array)
    return match, odds.with_values(fitted)


def _logistic(features: Numbers, labels: Numbers, weights: Numbers, start: Numbers) -> Numbers:
    """The first feature is the constant. Newton's method, with each step halved until it helps."""
    penalty = _PRIOR * features.var(0) + 1e-4

    def loss(fitted: Numbers) -> float:
        log_odds = features @ fitted
        return float(
            weights @ (np.logaddexp(0, log_odds) - labels * log_odds) + penalty @ (fitted - start) ** 2 / 2
        )

    fitted = start
    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh(features @ fitted / 2)) / 2
        slope = features.T @ (weights * (chances - labels)) + penalty * (fitted - start)
        curvature = (features.T * (weights * chances * (1 - chances))) @ features + np.diag(penalty)
        step, before = np.linalg.solve(curvature, slope), loss(fitted)
        if slope @ step < 1e-4:
            break
        while loss(fitted - step) > before:
            step /= 2
        fitted = fitted - step
    return fitted
