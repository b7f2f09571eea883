import numpy as np
import pytest

from worker.evaluation.fitting import Sample, Table, fit_ceiling, fit_rule
from worker.selection.rule import FactRule, Signals, SkillRule
from worker.selection.screen import Scored, replay


def samples(count, seed):
    """Shortlists in which what is wanted is near, and the logit follows the cosine loosely."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        cosines = random.beta(2, 6, random.integers(1, 13)).tolist()
        scored = [
            Scored(Signals(near, 0.0, (near,), has_examples=n % 2 == 1), (20 * near + random.normal(-9, 2),))
            for n, near in enumerate(cosines)
        ]
        right = [near > 0.5 for near in cosines]
        yield Sample(scored, right, sum(right))


@pytest.mark.parametrize(
    "rule",
    [
        FactRule(limit=2),
        FactRule(cosine_weight=30, window=0.5, crowd_logit=-6),
        SkillRule(cosine_weight=10, threshold_without_examples=-2, window=1, crowd_logit=-6),
    ],
)
def test_a_curve_counts_what_the_workers_rule_would_pick(rule):
    some = list(samples(60, seed=0))
    for threshold, misses, wrong_picks in list(zip(*Table(some).curve(rule), strict=True))[::8]:
        picks = [
            one.right[at]
            for one in some
            for at in replay(one.scored, rule.moved_to(threshold), None).selected()
        ]
        assert (sum(one.wanted for one in some) - misses, wrong_picks) == (
            picks.count(True),
            picks.count(False),
        )


def test_a_fitted_rule_and_ceiling_hold_on_other_turns():
    some = list(samples(500, seed=1))
    rule = fit_rule(some, SkillRule())
    ceiling = fit_ceiling([one.scored for one in some], rule, 0.98, least_picks=100)
    others = [
        (one, replay(one.scored, rule, None), replay(one.scored, rule, ceiling)) for one in samples(500, 2)
    ]
    picks = [
        (one.right[at], at in screened.selected()) for one, full, screened in others for at in full.selected()
    ]
    precision, kept = np.mean(picks, axis=0)
    assert (precision > 0.7, kept >= 0.98) == (True, True)
    assert sum(screened.pairs_taken / full.pairs_taken for _, full, screened in others) < len(others) / 2
    assert fit_ceiling([one.scored for one in some[:20]], rule, 0.98, least_picks=100) is None
