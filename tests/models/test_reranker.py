import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

from recallq.errors import ModelError
from worker.models.files import prepare
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.models.specs import RerankerSpec

PAIRS = [("Which hive swarmed?", f"Hive {n} " + "swarmed in May. " * (n % 5)) for n in range(24)]


@pytest.fixture(scope="module")
def stem(layouts, two_lanes):
    return Reranker(layouts.reranker, two_lanes)


@pytest.fixture
def token_counter(lookup_model, layouts, two_lanes):
    """A reranker with Stem's limit, whose logit is the number of tokens that it read."""
    model = lookup_model(np.ones((30_522, 1)), summed=True)
    return Reranker(RerankerSpec(**model, max_tokens=layouts.reranker.max_tokens), two_lanes)


def test_lanes_equal_the_cards_sequential_loop_bit_for_bit_on_an_int8_graph(stem):
    files = prepare(stem.spec)
    session, tokenizer = InferenceSession(files.graph), Tokenizer.from_file(files.tokenizer).compile()

    def one_pass(pairs):
        rows = [tokenizer.encode(pair) for pair in pairs]
        fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        feed = {name: np.array([getattr(row, field) for row in rows]) for name, field in fields.items()}
        return session.run(None, feed)[0][:, 0].tolist()

    assert stem.score(PAIRS) == [one_pass([pair])[0] for pair in PAIRS]
    # Batching does move this graph's logits, so the check above can fail.
    assert one_pass(PAIRS[::5]) != stem.score(PAIRS[::5])


def test_a_logit_depends_on_neither_neighbours_nor_load(models, stem):
    for reranker in (models("lite")[1], stem):
        alone = [reranker.score([pair])[0] for pair in PAIRS]
        with ThreadPoolExecutor(3) as callers:
            forward, backward, some = callers.map(reranker.score, [PAIRS, PAIRS[::-1], PAIRS[::3]])
        assert (forward, backward[::-1], some) == (alone, alone, alone[::3])


def test_a_pair_past_8192_tokens_is_rejected_and_never_cut(token_counter):
    pairs = [("a", "b " * 8188), ("a", "b " * 8189), ("a " * 100_000, "b"), ("a", "b")]
    assert token_counter.score(pairs) == [8192, "too_long", "too_long", 5]


def test_a_pair_at_a_checkpoints_limit_is_scored(models):
    for profile, special in (("lite", 3), ("multilingual", 4)):
        _, reranker = models(profile)
        at, past = reranker.score([("a", "a " * (511 - special)), ("a", "a " * (512 - special))])
        assert (type(at), past) == (float, "too_long")


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_logit_that_is_not_finite_is_reported(lookup_model, models, two_lanes, fault):
    table = np.ones((30_522, 1))
    table[models("lite")[0].tokens.ids("bad")] = fault
    reranker = Reranker(RerankerSpec(**lookup_model(table, summed=True)), two_lanes)
    assert reranker.score([("a", "bad"), ("a", "good")]) == ["not_finite", 5]


def test_a_model_with_several_outputs_is_no_reranker(lookup_model, two_lanes):
    with pytest.raises(ModelError, match="gives 3 numbers for a pair"):
        Reranker(RerankerSpec(**lookup_model(np.ones((30_522, 3)), summed=True)), two_lanes)


def test_the_deadline_keeps_what_was_scored_in_the_order_given(layouts):
    reranker = Reranker(layouts.reranker, Lanes(1))
    pairs = [PAIRS[0], *[("Why?", "bee " * 2000)] * 50, PAIRS[1], ("a", "b " * 9000)]
    first, *_, late, too_long = reranker.score(pairs, time.monotonic() + 1.5)
    assert [first, late, too_long] == [*reranker.score(PAIRS[:1]), "out_of_time", "too_long"]


def test_nothing_is_scored_after_the_deadline(token_counter):
    assert token_counter.score(PAIRS[:2], time.monotonic() - 1) == ["out_of_time"] * 2
    assert token_counter.score([]) == []
