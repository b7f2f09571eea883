import numpy as np

from worker.evaluation.fitting import Sample, fit_match, fit_odds
from worker.selection.relevance import Features, Match, Relevance

FEATURES = list(Match.model_fields)


def samples(count, seed):
    """Only the bank's feature says which candidate is needed."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        match = 0.1 * random.standard_normal((1, 12, len(FEATURES)))
        needed = np.eye(12)[random.integers(12)]
        match[0, :, FEATURES.index("associated")] += 0.4 * needed
        yield Sample(Features(match, np.zeros((1, 3)), np.ones(12), np.ones(12)), needed, 1.0)


def fitted(count):
    own = list(samples(count, seed=0))
    return fit_odds(own, fit_match(own, Relevance()))


def hits(relevance):
    return np.mean(
        [sample.needed[sample.features.log_odds(relevance).argmax()] for sample in samples(200, 1)]
    )


def test_a_fit_finds_the_feature_that_tells_and_gives_probabilities():
    relevance = fitted(400)
    assert hits(Relevance()) < 0.2
    assert hits(relevance) > 0.9
    expected = np.mean(
        [(1 / (1 + np.exp(-one.features.log_odds(relevance)))).sum() for one in samples(200, 1)]
    )
    assert 0.8 < expected < 1.2  # One candidate a turn is needed.


def test_a_few_labels_barely_move_the_weights():
    assert fitted(3).indirect.cosine > 8 > fitted(400).indirect.cosine
