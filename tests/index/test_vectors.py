import random
import time
import tracemalloc
from itertools import islice

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worker.index import vectors as module
from worker.index.vectors import Hit, Index, fuse

WORDS = ["backup", "restore", "cluster", "deploy", "rollback", "alert", "disk", "queue"]


def memory(version, width=19):
    """Items, vectors and tags that depend on the version alone. Versions 24 apart tie."""
    seed = version % 24
    chance = random.Random(seed)
    items = [" ".join(chance.choices(WORDS, k=chance.randint(1, 6))) for _ in range(1 + seed % 5 * 3)]
    vectors = np.random.default_rng(seed).standard_normal((len(items), width), np.float32)
    return items, vectors, chance.sample(["a", "b", "c"], seed % 3)


def index_of(versions, width=19):
    index = Index(str)
    for version in versions:
        index.put(version, *memory(version, width))
    return index


def nearest(index, vector, limit, tags=()):
    return [hit._replace(vector=None) for hit in islice(index.by_cosine(vector, tags), limit)]


def matching(index, text, limit, tags=()):
    return [hit._replace(vector=None) for hit in islice(index.by_bm25(text, tags), limit)]


def results(index):
    query = memory(99)[1][0]
    return [
        (nearest(index, query, limit, tags), matching(index, "disk backups queue", limit, tags))
        for limit, tags in [(1000, ()), (3, ()), (5, ("a", "c"))]
    ]


def test_nearest_is_an_exact_scan():
    index = index_of(range(60))
    query = np.ones(19, np.float32)
    cosines = sorted((float(row @ query) for v in range(60) for row in memory(v)[1]), reverse=True)
    hits = nearest(index, query, 1000)
    assert len(index) == len(cosines) > 128
    assert [hit.score for hit in hits] == pytest.approx(cosines, abs=1e-5)
    assert all(hit.item == memory(hit.version)[0][hit.row] for hit in hits)
    assert nearest(index, query, 7) == hits[:7]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(["put", "put", "drop", "search"]), st.integers(0, 31)), max_size=60)
)
def test_results_depend_on_the_live_rows_and_not_on_history(steps):
    live = set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_SEGMENT_ROWS", 12)
        index = Index(str)
        for step, version in steps:
            if step == "put":
                index.put(version, *memory(version))
                live.add(version)
            elif step == "drop":
                index.drop(version)
                live.discard(version)
            else:
                results(index)
        seen = results(index)
        assert all(np.array_equal(index.vectors(version), memory(version)[1]) for version in live)
    fresh = index_of(sorted(live))
    assert len(index) == len(fresh)
    assert seen == results(fresh)


def test_tags_apply_before_the_limit():
    index = Index(str)
    for version in range(200):
        index.put(version, ["disk"], np.array([[1, 0]], np.float32), ["other"])
    index.put(200, ["disk and many more words"], np.array([[-1, 0]], np.float32), ["wanted", "too"])
    for hits in nearest(index, np.array([1, 0]), 1, ["wanted", "x"]), matching(index, "disk", 1, ["wanted"]):
        assert [hit.version for hit in hits] == [200]


def test_a_vector_that_is_not_a_number_is_never_nearest():
    index = Index(str)
    index.put(1, ["bad", "good"], np.array([[np.nan, 0], [0, 1]], np.float32))
    assert [hit.item for hit in nearest(index, np.ones(2), 5)] == ["good"]
    assert nearest(index, np.full(2, np.nan), 5) == []


def test_an_emptied_index_finds_nothing():
    index = index_of(range(5))
    for version in range(9):
        index.drop(version)
    assert results(index) == [([], [])] * 3
    assert index.nbytes == Index(str).nbytes
    with pytest.raises(KeyError):
        index.vectors(1)


def test_items_and_vectors_must_pair_up():
    with pytest.raises(ValueError, match="2 items"):
        Index(str).put(1, ["a", "b"], np.ones((1, 2), np.float32))


def test_a_write_reads_only_the_texts_that_changed():
    read = []
    index = Index(lambda text: read.append(text) or text, size_of=len)
    for version in range(500):
        index.put(version, *memory(version))
    assert not read
    matching(index, "disk", 1)
    read.clear()
    index.drop(7)
    index.put(500, ["news"], np.ones((1, 19), np.float32))
    assert [hit.version for hit in matching(index, "news", 5)] == [500]
    assert read == ["news"]


def test_nbytes_follows_real_memory_up_and_down():
    results(index_of([1]))
    tracemalloc.start()
    try:
        index = index_of(range(400), width=256)
        matching(index, "disk", 1)
        full = index.nbytes
        assert full == pytest.approx(tracemalloc.get_traced_memory()[0], rel=0.2)
        for version in range(300):
            index.drop(version)
        assert index.nbytes == pytest.approx(tracemalloc.get_traced_memory()[0], rel=0.2)
        assert index.nbytes < full / 3
    finally:
        tracemalloc.stop()


def test_an_index_holds_no_thread_and_no_descriptor():
    process = psutil.Process()
    before = process.num_threads(), process.num_fds()
    many = [index_of([version]) for version in range(50)]
    assert all(results(index) for index in many)
    assert process.num_threads() < before[0] + 10
    assert process.num_fds() < before[1] + 10


def test_fusion_prefers_what_both_rankings_found():
    first, second, both = (Hit(version, 0, "", 9.0, None) for version in range(3))
    fused = fuse([first, both], [second, both])
    assert [(hit.version, hit.score) for hit in fused] == [(2, 2 / 62), (0, 1 / 61), (1, 1 / 61)]


def test_joined_indexes_rank_like_one():
    assert results(Index.joined([index_of(range(20)), index_of(range(20, 50))])) == results(
        index_of(range(50))
    )


def test_an_expired_row_takes_no_place():
    index = Index(str)
    for version, expires in enumerate((time.time() - 1, time.time() + 600)):
        index.put(version, ["disk"], np.ones((1, 2)), expires=expires)
    assert [hit.version for hit in nearest(index, np.ones(2), 5) + matching(index, "disk", 5)] == [1, 1]


def test_postings_are_prepared_a_segment_at_a_time():
    index = index_of(range(2000))
    steps = [index.prepare(until=0) for _ in range(6)]
    assert steps == sorted(steps)
    assert (steps[0], steps[-1]) == (False, True)
