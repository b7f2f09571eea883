"""The shipped `lite` calibration, on the conversations of tests/sets."""

from pathlib import Path

import pytest

from recallq import Fact
from recallq.requests import Turn
from tests.support.samples import CAR, DIET, filler, ids
from worker.evaluation.sets import index_scopes, read_set
from worker.selection.pipeline import select

DINNER = "Find us a restaurant for dinner on Thursday"
LOG = "\n".join(f"12:00:{n % 60:02} INFO worker {n} flushed its cache" for n in range(430))


@pytest.fixture(scope="module")
def choose(lite):
    scope = next(index_scopes(read_set(Path(__file__).parents[1] / "sets/conversations"), lite.embedder))

    def choose(message, *history, screened=True):
        turn = Turn(message=message, history=history, explain=True)
        outcome, _ = select(turn, scope.index, lite.selector, None, screened=screened)
        assert outcome.status == "complete"
        return outcome, {scope.ids[one.version] for one in outcome.verdicts if one.fate == "selected"}

    return choose


@pytest.mark.parametrize("message", ["and for Friday?", "make it eight people"])
def test_a_follow_up_finds_what_the_previous_message_was_about(choose, message):
    assert "book-table" not in choose("and for Friday?")[1]
    assert "book-table" in choose(message, "Which food should I buy for the cat?", DINNER)[1]


@pytest.mark.parametrize(
    "message",
    ["And who is my dentist?", "Also, play some jazz", "thanks!", "Which food should I buy for the cat?"],
)
def test_a_change_of_topic_drags_nothing_along(choose, message):
    assert choose(message, DINNER)[1] == choose(message)[1]


@pytest.mark.parametrize("message", ["thanks!", "ok", "hi", "Good, thank you!", "What is 17 times 23?"])
def test_a_message_that_needs_nothing_selects_nothing(choose, message):
    assert choose(message)[1] == set()


@pytest.mark.parametrize(
    "layout", ["{log}\n{question}", "{question}\n{log}", "{log}\n{question}\nThanks,\nMara"]
)
def test_the_question_beside_a_pasted_log_decides(choose, layout):
    outcome, picks = choose(layout.format(log=LOG, question="Which food should I buy for the cat?"))
    assert picks == {"cat"}
    assert "message_shortened" in {warning.code for warning in outcome.warnings}


def test_the_screen_skips_pairs_says_which_and_changes_no_logit(choose):
    (screened, picks), (exhaustive, all_picks) = choose(DINNER), choose(DINNER, screened=False)
    assert picks == all_picks != set()
    skipped = [one for one in screened.verdicts if one.fate == "screened"]
    assert screened.pairs_scored + sum(one.pairs_skipped for one in skipped) == exhaustive.pairs_scored
    assert screened.pairs_scored < exhaustive.pairs_scored / 2
    logits = {(one.version, one.score) for one in exhaustive.verdicts}
    assert {(one.version, one.score) for one in screened.verdicts if one not in skipped} < logits


def test_facts_that_answer_together_are_selected_together(deployment):
    allergies = [Fact(id=food, text=f"Alice is allergic to {food}.") for food in ("nuts", "shellfish")]
    deployment.client.remember("alice", [*allergies, DIET, CAR, *filler(10)])
    assert ids(deployment.client.select("alice", "What is Alice allergic to?")) == ["nuts", "shellfish"]


@pytest.mark.parametrize(
    ("message", "expected"), [("Hello, this is Alice", False), ("Is Alice HIV positive?", True)]
)
def test_a_name_alone_does_not_bring_up_a_sensitive_fact(deployment, message, expected):
    others = [
        "is vegetarian",
        "lives in Brno",
        "drives an Octavia",
        "plays the violin",
        "has a dog",
        "is a nurse",
    ]
    facts = [Fact(text=f"Alice {other}.") for other in others]
    deployment.client.remember(
        "alice", [*facts, Fact(id="hiv", text="Alice is HIV positive.", sensitive=True)]
    )
    assert ("hiv" in ids(deployment.client.select("alice", message))) == expected


def test_a_follow_up_to_a_paste_finds_its_request(choose):
    outcome, picks = choose("and for Friday?", f"{LOG}\n{DINNER}")
    assert "book-table" in picks
    assert [warning.code for warning in outcome.warnings] == ["history_shortened"]
