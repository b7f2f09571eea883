"""Stem's query formats, to the byte."""

import pytest

from recallq.requests import Turn
from worker.profiles.loader import load_profile
from worker.selection.queries import build_query

STEM = load_profile("stem").queries
HEADER = "Earlier messages from the user in this conversation:\n"


@pytest.fixture
def query(lite):
    def build(kind, message, history, formats=STEM):
        turn = Turn(message=message, history=history)
        return build_query(turn, getattr(formats, kind), formats, lite.embedder, lite.reranker.tokens)

    return build


@pytest.mark.parametrize(
    ("kind", "message", "history", "expected"),
    [
        ("facts", "c", [], "c"),
        ("facts", "c", ["a", "b"], f"{HEADER}- a\n- b\n\nCurrent message: c"),
        ("facts", "c", ["x", "a", " ", "a", ""], f"{HEADER}- a\n- a\n\nCurrent message: c"),
        ("facts", "c", ["😀" * 401], f"{HEADER}- {'😀' * 400}\n\nCurrent message: c"),
        ("skills", "1 2 3 4 5 6 7", ["a", "b"], "b\n1 2 3 4 5 6 7"),
        ("skills", "1 2 3 4 5 6 7 8", ["a", "b"], "1 2 3 4 5 6 7 8"),
    ],
)
def test_the_reranker_reads_the_cards_query(query, kind, message, history, expected):
    assert query(kind, message, history).scored == expected


def test_the_embedder_drops_history_before_any_of_the_message(query):
    message, history = "word " * 200, ["a " * 150, "the later one"]
    built = query("facts", message, history)
    assert built.embedded == f"{HEADER}- the later one\n\nCurrent message: {message}"
    assert history[0] in built.scored
    assert [warning.code for warning in built.warnings] == ["history_shortened"]


def test_a_long_message_keeps_its_head_and_tail_unless_the_profile_sets_no_limit(query, lite):
    message = f"First {'word ' * 2000}last?"
    built = query("facts", message, [])
    for text, most in ((built.scored, 512), (built.embedded, lite.embedder.query_room)):
        assert (text[:5], text[-5:]) == ("First", "last?")
        assert most - 5 < lite.reranker.tokens.count(text) <= most
    assert {warning.code for warning in built.warnings} == {"message_shortened"}
    assert query("facts", message, [], STEM.model_copy(update={"max_message_tokens": None})).scored == message
