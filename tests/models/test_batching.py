from hypothesis import given, settings
from hypothesis import strategies as st

from worker.models.batching import Budget, by_shape, packed, padded


@settings(derandomize=True)
@given(st.lists(st.integers(2, 90)), st.builds(Budget, st.integers(0, 300), st.integers(0, 30)))
def test_padded_passes_hold_every_row_once_within_the_budget(lengths, budget):
    lengths.sort(reverse=True)
    passes = padded(lengths, budget)
    assert [n for rows in passes for n in rows] == list(range(len(lengths)))
    for rows in ([lengths[n] for n in rows] for rows in passes if len(rows) > 1):
        assert max(rows) * len(rows) <= min(budget.tokens, sum(rows) + budget.padding)


def test_rows_of_like_length_share_a_padded_pass():
    assert padded([90, 88, 11, 10, 10], Budget(tokens=200, padding=5)) == [[0, 1], [2, 3, 4]]


@settings(derandomize=True)
@given(st.lists(st.integers(2, 600)), st.integers(1, 8))
def test_packed_passes_keep_the_order_and_bound_the_padding(lengths, lanes):
    passes = packed(lengths, lanes)
    assert [n for rows in passes for n in rows] == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * max(lengths[n] for n in rows) <= 512 for rows in passes)


def test_a_few_short_rows_make_one_pass_for_each_lane():
    assert packed([30, 28, 35, 31, 29, 33], 2) == [[0, 1, 2], [3, 4, 5]]
    assert packed([40, 12, 10, 8], 2) == [[0], [1, 2, 3]]


def test_rows_that_ask_for_one_shape_fill_its_passes_in_order():
    assert by_shape([(2, 64), (1, 128), (2, 64), (2, 64)]) == [[0, 2], [1], [3]]
