from hypothesis import given, settings
from hypothesis import strategies as st

from worker.selection.rule import FactRule, Signals, SkillRule
from worker.selection.screen import Ceiling, Scored, replay

seeded = settings(derandomize=True, max_examples=150, deadline=None)
# Eighths add up exactly, so ties are real ties.
cosines = st.integers(0, 8).map(lambda n: n / 8)
logits = st.integers(-80, 40).map(lambda n: n / 8)
shared = {
    "threshold": logits,
    "cosine_weight": st.sampled_from([0, 16]),
    "window": st.sampled_from([None, 0, 2]),
    "crowd_logit": st.none() | logits,
    "limit": st.integers(1, 4),
}
rules = st.builds(FactRule, **shared) | st.builds(SkillRule, threshold_without_examples=logits, **shared)


@st.composite
def candidates(draw):
    near, scores = zip(*draw(st.lists(st.tuples(cosines, logits), min_size=1, max_size=3)), strict=True)
    return Scored(Signals(max(near), 0.0, near, draw(st.booleans()), len(near) > 1), scores)


shortlists = st.lists(candidates(), max_size=12)


@seeded
@given(shortlists, rules)
def test_without_a_ceiling_every_pair_is_scored_and_a_candidate_takes_its_best(scored, rule):
    contest = replay(scored, rule, None)
    assert contest.pairs_taken == sum(len(one.logits) for one in scored)
    assert contest.logits == {at: max(one.logits) for at, one in enumerate(scored)}


@seeded
@given(shortlists, rules)
def test_a_ceiling_that_no_logit_exceeds_changes_no_selection(scored, rule):
    assert replay(scored, rule, Ceiling(base=5)).selected() == replay(scored, rule, None).selected()


@seeded
@given(shortlists, rules, st.builds(Ceiling, base=logits, cosine_weight=st.sampled_from([0, 8])))
def test_under_any_ceiling_a_pick_has_a_real_logit_that_passes(scored, rule, ceiling):
    contest = replay(scored, rule, ceiling)
    for at in contest.selected():
        assert contest.logits[at] in scored[at].logits
        assert rule.passes(scored[at].signals, contest.logits[at])


def test_a_clear_winner_ends_the_scoring():
    scored = [Scored(Signals(cosine, 0.0, (cosine,)), (0.0,)) for cosine in [0.9] + [0.3] * 23]
    contest = replay(scored, FactRule(cosine_weight=20, window=1), Ceiling(base=5))
    assert (contest.selected(), contest.pairs_taken) == ([0], 2)
