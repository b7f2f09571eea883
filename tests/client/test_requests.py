from types import SimpleNamespace

import pytest

from recallq import InvalidInput
from recallq.requests import Search, Turn


def test_only_the_users_own_text_counts_as_history():
    history = [
        {"role": "system", "content": "Be brief."},
        "a plain string",
        {"role": "user", "content": "a chat message", "name": "alice"},
        SimpleNamespace(role="assistant", content=None, tool_calls=[]),
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "42"}]},
        {"role": "tool", "content": "42"},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "in"},
                {"type": "image_url", "image_url": {"url": "data:"}},
                {"type": "input_text", "text": "parts"},
            ],
        },
    ]
    assert Turn(message="hi", history=history).history == ("a plain string", "a chat message", "in\nparts")


def test_only_what_a_profile_can_read_is_kept_of_the_history():
    long = "start " + "x" * 200_000 + " end"
    turn = Turn(message="hi", history=[*map(str, range(100)), " ", long])
    assert turn.history[:-1] == tuple(map(str, range(85, 100)))
    assert (turn.history[-1][:6], turn.history[-1][-4:], len(turn.history[-1])) == ("start ", " end", 4001)
    assert Turn.model_validate_json(turn.model_dump_json()) == turn


def test_exclude_names_ids_of_the_own_scope_and_pairs():
    turn = Turn(message="hi", also=["team"], exclude=["diet", ["team", "wifi"]])
    assert turn.excluded("alice") == {("alice", "diet"), ("team", "wifi")}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"history": [{"role": "User", "content": "hi"}]}, "history.0.role"),
        ({"history": [{"role": "user", "content": 7}]}, "history.0.content"),
        ({"history": [7]}, "history.0"),
        ({"also": "team"}, "also: must be a list"),
        ({"also": [str(number) for number in range(16)]}, "also: .* 15"),
        ({"exclude": "diet"}, "exclude: must be a list"),
        ({"exclude": [["a", "b", "c"]]}, "exclude.0"),
        ({"history": [{"role": "user", "content": {}}]}, "history.0.content"),
        ({"limit": -1}, "limit"),
        ({"max_tokens": False}, "max_tokens: must be a number"),
    ],
)
def test_a_bad_option_of_a_turn_is_named(options, named):
    with pytest.raises(InvalidInput, match=f"^{named}"):
        Turn(message="hi", **options)


@pytest.mark.parametrize("kinds", [[], ["passage"], "fact"])
def test_a_search_needs_known_kinds(kinds):
    with pytest.raises(InvalidInput, match=r"^kinds"):
        Search(query="hi", kinds=kinds)
