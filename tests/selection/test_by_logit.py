"""Stem's rule, with `lite`'s models standing in for its own."""

import pytest

from recallq import Fact, Skill
from tests.support.samples import BACKGROUND, filler
from worker.profiles.loader import load_profile
from worker.selection.screen import Ceiling, Screen

DENTIST, QUESTION = BACKGROUND[11], "Who is my dentist?"


@pytest.fixture(scope="module")
def stem(lite):
    profile = load_profile("stem")
    return lite.selector._replace(
        queries=profile.queries, shortlist=profile.shortlist, calibration=profile.calibration
    )


def at_threshold(selector, threshold):
    facts = selector.calibration.facts.model_copy(update={"threshold": threshold})
    return selector._replace(calibration=selector.calibration.model_copy(update={"facts": facts}))


def test_the_logit_alone_decides_and_one_equal_to_the_threshold_passes(scope_of, stem):
    chosen = scope_of(*BACKGROUND, *filler(30), selector=stem)(QUESTION)
    assert (chosen.ids, chosen.outcome.pairs_scored) == ([DENTIST], 24)
    logit = chosen.by_id[DENTIST].score
    assert chosen.by_id[DENTIST].relevance == logit
    assert scope_of(DENTIST, selector=at_threshold(stem, logit))(QUESTION).ids == [DENTIST]
    assert scope_of(DENTIST, selector=at_threshold(stem, logit + 1e-4))(QUESTION).ids == []


def test_a_sensitive_fact_needs_two_logits_more(scope_of, stem):
    secret = Fact(id="secret", text=DENTIST, sensitive=True)
    logit = scope_of(secret, selector=stem)(QUESTION).by_id["secret"].score
    assert scope_of(secret, selector=at_threshold(stem, logit - 2.1))(QUESTION).ids == ["secret"]
    assert scope_of(secret, selector=at_threshold(stem, logit - 1.9))(QUESTION, fill=True).ids == []


def test_at_most_sixteen_facts_and_two_skills_are_selected(scope_of, stem):
    skills = [Skill(name=f"buy-{n}", description="Says who bought what, and when.") for n in range(4)]
    chosen = scope_of(*filler(30), *skills, selector=at_threshold(stem, -99))("Who bought what, and when?")
    assert len(chosen.ids) == 18
    assert [each.fate for each in chosen.by_id.values()].count("over_limit") == 10


def test_an_update_is_shortlisted_and_left_to_the_reranker(scope_of, stem):
    old, new = "The shop takes card payments through SumUp.", "SumUp was dropped for Zettle."
    ways = ["cash", "cheque", "voucher", "bank transfer", "instalments"]
    near = [
        f"Customer {name} pays by {way}." for name in ("Ann", "Ben", "Cy", "Di", "Ed", "Flo") for way in ways
    ]
    message = "How does the shop take payments from customers?"
    assert new not in scope_of(new, *near, old, selector=stem)(message).by_id
    assert scope_of(old, *near, new, selector=stem)(message).by_id[new].fate == "below_threshold"


def test_a_screen_skips_pairs_says_which_and_changes_no_logit(scope_of, stem):
    choose = scope_of(*BACKGROUND, selector=stem)
    screened, full = (
        choose(QUESTION, screen=Screen(facts=Ceiling(base=-9, cosine_weight=20))),
        choose(QUESTION),
    )
    assert (screened.ids, screened.outcome.pairs_scored) == (full.ids, 1)
    assert {each.fate for each in screened.by_id.values()} == {"selected", "screened"}
    assert screened.by_id[DENTIST].score == full.by_id[DENTIST].score
