import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worker.selection.sentences import calls_skill, fact_parts, message_parts, names_skill


@pytest.mark.parametrize(
    ("message", "parts"),
    [
        ("Where do I live?", []),
        ("ok, where do I live?", []),
        ("Where do I live? Who is my boss?", ["Where do I live?", "Who is my boss?"]),
        ("book a table for two and text my sister", ["book a table for two", "text my sister"]),
        ("帮我订一张桌子，再给姐姐发短信", ["帮我订一张桌子，", "再给姐姐发短信"]),
    ],
)
def test_a_message_is_cut_into_its_requests(message, parts):
    assert sorted(message_parts(message, 24)) == sorted(parts)


def test_of_too_many_sentences_the_one_unlike_the_paste_is_kept():
    paste = "\n".join(f"row {n} of the table was copied" for n in range(2000))
    parts = message_parts(f"{paste}\nfeed the cat tonight\n{paste}x", 3)
    assert "feed the cat tonight" in parts
    assert len(parts) == 3


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("ab é.\n", min_size=1, max_size=40).filter(str.strip), st.integers(1, 300))
def test_a_facts_parts_hold_all_its_text_and_only_a_long_one_is_cut(piece, times):
    text = piece * times
    parts = fact_parts(text)
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert parts == [text] if len(text.encode()) <= 1000 else max(map(len, parts)) <= 300


@pytest.mark.parametrize(
    ("message", "named", "called"),
    [
        ("please /ship-it now", True, True),
        ("Ship it", True, False),
        ("see docs/ship-it", True, False),
        ("ship-items", False, False),
        ("the shipit bot", False, False),
    ],
)
def test_a_skill_is_named_by_whole_words_and_called_by_a_slash(message, named, called):
    assert (names_skill(message, "ship-it"), calls_skill(message, "ship-it")) == (named, called)
