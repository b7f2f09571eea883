import pytest

from worker.profiles.loader import load_profile
from worker.selection.rule import FactRule, Signals

STEM = load_profile("stem").calibration


def signals(cosine=0.5, **flags):
    return Signals(cosine, 0.0, (cosine,), **flags)


def fates(rule, *candidates):
    shortlist, logits = zip(*candidates, strict=True)
    return rule.decide(shortlist, dict(enumerate(logits)))


@pytest.mark.parametrize(
    ("rule", "candidate", "threshold"),
    [
        (STEM.facts, signals(), -1.6370911598205566),
        (STEM.facts, signals(sensitive=True), -1.6370911598205566 + 2),
        (STEM.skills, signals(has_examples=True), -0.5),
        (STEM.skills, signals(), -3.25),
    ],
)
def test_stem_passes_a_logit_equal_to_the_cards_threshold_and_no_lower(rule, candidate, threshold):
    assert fates(rule, (candidate, threshold), (candidate, threshold - 1e-9)) == {
        0: "selected",
        1: "below_threshold",
    }


def test_stem_selects_at_most_sixteen_facts_best_first():
    decided = fates(STEM.facts, *((signals(), logit) for logit in range(24)))
    assert [at for at, fate in decided.items() if fate == "selected"] == list(range(23, 7, -1))
    assert decided[7] == "over_limit"


def test_stems_two_skills_are_ranked_by_the_margin_over_their_own_thresholds():
    with_examples, without = signals(has_examples=True), signals()
    decided = fates(STEM.skills, (with_examples, 0.0), (without, -2.0), (with_examples, 0.5))
    assert list(decided.items()) == [(1, "selected"), (2, "selected"), (0, "over_limit")]


def test_the_window_hangs_from_the_best_relevance_that_passed():
    rule = FactRule(cosine_weight=10, window=2, sensitive_margin=20)
    decided = fates(
        rule, (signals(0.9, sensitive=True), 5), (signals(0.6), 0), (signals(0.1), 3), (signals(0.3), 0)
    )
    assert decided == {0: "below_threshold", 1: "selected", 2: "selected", 3: "outside_window"}


@pytest.mark.parametrize(("crowd_cosine", "second"), [(0.1, "selected"), (0.75, "outside_window")])
def test_the_window_widens_for_candidates_that_stand_clear_of_the_crowd(crowd_cosine, second):
    rule = FactRule(cosine_weight=20, window=1, crowd_logit=0)
    decided = fates(rule, (signals(0.9), 0), (signals(0.8), 0), *[(signals(crowd_cosine), 0)] * 6)
    assert (decided[0], decided[1], decided[2]) == ("selected", second, "outside_window")
