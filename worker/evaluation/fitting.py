"""Fit the weights of a relevance to labelled shortlists, by logistic regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worker.selection.relevance import Features, Numbers, Odds, Relevance

# How strongly the weights are held at those that the fit starts from. A few dozen labels barely move them,
# and a few hundred outweigh it.
_PRIOR = 20.0
_NEWTON_STEPS = 30
_ROUNDS = 2
_OF_THE_TURN = [list(Odds.model_fields).index(name) for name in ("direct", "size", "examples")]
_SHIFT_RIDGE = 0.03


class Sample(NamedTuple):
    """One kind's shortlist in one labelled turn."""

    features: Features
    needed: Numbers  # 1 or 0 for each candidate
    weight: float


def fit_match(samples: Sequence[Sample], start: Relevance) -> Relevance:
    """Fit the match to what sets the needed candidates apart from the rest of their shortlist."""
    rows = []
    for features, *_ in samples:
        within, direct = features.match[0] - features.match[0].mean(0), features.directness[0]
        rows.append(np.hstack([np.ones((len(within), 1)), (1 - direct) * within, direct * within]))
    fitted = _logistic(
        np.concatenate(rows), samples, np.array([-4, *start.indirect.array, *start.direct.array])
    )
    indirect, direct = np.split(fitted[1:], 2)
    relevance = Relevance(
        indirect=start.indirect.with_values(indirect),
        direct=start.direct.with_values(direct),
        odds=start.odds,
    )
    unrelated = np.concatenate(
        [sample.features.matches(relevance)[0, sample.needed == 0] for sample in samples]
    )
    return (
        relevance.model_copy(update={"unrelated": round(float(np.median(unrelated)), 3)})
        if len(unrelated)
        else relevance
    )


def fit_odds(samples: Sequence[Sample], start: Relevance) -> Relevance:
    random = np.random.default_rng(0)
    samples = [*samples, *(_of_a_new_user(sample, random) for sample in samples)]
    # Labels do not say which request needs a candidate, so each round takes the one that suits it best.
    by_request = [sample.features.odds(start) for sample in samples]
    fitted = start.odds.array
    for _ in range(_ROUNDS):
        best = [own[(own @ fitted).argmax(0), np.arange(own.shape[1])] for own in by_request]
        fitted = _logistic(np.concatenate(best), samples, start.odds.array)
    return start.model_copy(update={"odds": start.odds.with_values(fitted)})


def shifted(relevance: Relevance, sets: Sequence[Sequence[Sample]], shifts: Numbers) -> Relevance:
    """Move each set's log-odds by about its shift, as far as features of a whole turn tell the sets apart."""
    means = np.array([np.mean([each.features.odds(relevance)[0, 0] for each in own], 0) for own in sets])
    centre = means[:, _OF_THE_TURN].mean(0)
    apart = means[:, _OF_THE_TURN] - centre
    change = np.linalg.solve(apart.T @ apart + _SHIFT_RIDGE * np.eye(len(centre)), apart.T @ shifts)
    weights = relevance.odds.array
    weights[_OF_THE_TURN] += change
    weights[0] -= change @ centre
    return relevance.model_copy(update={"odds": relevance.odds.with_values(weights)})


def _of_a_new_user(sample: Sample, random: np.random.Generator) -> Sample:
    """A few of the candidates, half the time with a needed one. Sets hold no scope that small, and every user
    starts with one.
    """
    few = random.permutation(len(sample.needed))[: random.integers(1, 6)]
    if sample.needed.any() and not sample.needed[few].any() and random.random() < 0.5:
        few[0] = random.choice(np.flatnonzero(sample.needed))
    return Sample(sample.features.only(few), sample.needed[few], sample.weight)


def _logistic(features: Numbers, samples: Sequence[Sample], start: Numbers) -> Numbers:
    """The first feature is the constant. Newton's method, with each step halved until it helps."""
    labels = np.concatenate([sample.needed for sample in samples])
    weights = np.concatenate([np.full(len(sample.needed), sample.weight) for sample in samples])
    penalty = _PRIOR * np.where(features.var(0) > 0, features.var(0), 0.5)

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
