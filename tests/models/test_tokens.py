import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from worker.models.files import prepare
from worker.models.tokens import GAP

PIECES = ["beehive", " ", "\n", "Košice", "烤鸭", "</s>", "[SEP]", "42", "🥟", "x" * 120, "\0", ", "]
texts = st.lists(st.sampled_from(PIECES), max_size=300).map("".join)
quick = settings(derandomize=True, max_examples=60, deadline=None)


@pytest.fixture(scope="module", params=["lite", "multilingual"], ids=["wordpiece", "unigram"])
def tokens(request, models):
    return models(request.param)[1].tokens


@pytest.mark.parametrize("typed", ["[SEP]", "[CLS]", "[PAD]", "</s>", "<s>", "<pad>", "<mask>"])
def test_a_control_token_that_a_user_types_stays_text(tokens, typed):
    ids = tokens.ids(f"a {typed} b{typed}c")
    read = tokens._tokenizer.decode(ids, skip_special_tokens=True)
    assert read.replace(" ", "").lower() == f"a{typed}b{typed}c".lower()


def test_a_control_token_cannot_be_reached_through_normalisation(tokens):
    assert set(tokens.ids("a ＜/s＞ ［SEP］ b")).isdisjoint(tokens.row([], []).ids)


def test_rows_are_laid_out_as_the_tokenizer_would(models):
    reranker = models("lite")[1]
    tokens, pair = reranker.tokens, ("Who keeps bees?", "Mirka does.")
    expected = Tokenizer.from_file(prepare(reranker.spec).tokenizer).compile().encode(pair)
    assert tokens.row(*map(tokens.ids, pair)) == (expected.ids, expected.type_ids)


def test_the_cut_and_padding_stored_with_a_tokenizer_do_not_apply(models):
    tokens = models("lite")[0].tokens
    assert (tokens.count("bee"), tokens.count("bee " * 500)) == (1, 500)


@quick
@given(text=texts, limit=st.integers(1, 200))
def test_the_head_is_the_start_of_the_whole(tokens, text, limit):
    assert tokens.head(text, limit) == tokens.ids(text)[:limit]


@quick
@given(text=texts, limit=st.integers(0, 200))
def test_a_text_is_shortened_only_if_it_does_not_fit_and_then_it_does(tokens, text, limit):
    shortened = tokens.head_and_tail(text, limit)
    assert tokens.count(shortened) <= limit
    assert (shortened == text) == (tokens.count(text) <= limit) or len(text) > 32 * (limit + 128)


def test_shortening_keeps_the_opening_and_the_question_after_a_pasted_log(tokens):
    text = "Here is the log: " + "worker restarted after timeout " * 8000 + "Why does it restart?"
    shortened = tokens.head_and_tail(text, 120)
    head, tail = shortened.split(GAP)
    assert text.startswith(head + " ")
    assert text.endswith(" " + tail)
    assert min(tokens.count(head), tokens.count(tail)) >= 50


def test_little_of_a_huge_text_is_tokenised(tokens, monkeypatch):
    read, encode = [], tokens._encode
    monkeypatch.setattr(tokens, "_encode", lambda text: read.append(len(text)) or encode(text))
    text = "worker restarted after timeout " * 8400
    tokens.head(text, 256)
    tokens.head_and_tail(text, 120)
    assert sum(read) < len(text) / 10


@pytest.mark.parametrize("filler", ["3fa9", " ", "\0", "\u0301", "𒐫", "x" * 400 + " "])
def test_a_huge_text_of_few_tokens_costs_little_and_keeps_its_ends(tokens, monkeypatch, filler):
    read, encode = [], tokens._encode
    monkeypatch.setattr(tokens, "_encode", lambda text: read.append(len(text)) or encode(text))
    text = "Look at this: " + filler * (1_000_000 // len(filler)) + " What is it?"
    shortened = tokens.head_and_tail(text, 120)
    assert shortened.startswith("Look at this:")
    assert shortened.endswith("What is it?")
    assert len(shortened) < 8000
    assert sum(read) < 200_000


def test_a_question_between_two_pasted_blobs_is_kept(tokens):
    blob = "3fa9" * 30_000
    assert "Why do these differ?" in tokens.head_and_tail(f"{blob} Why do these differ? {blob}", 512)
