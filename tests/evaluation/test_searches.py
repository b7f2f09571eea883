import math

import pytest

from recallq.memories import Document
from worker.evaluation.searches import evaluate_search, measure
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loader import load_profile
from worker.search.rule import SearchRule


def test_a_document_counts_once_at_its_first_passage():
    assert measure(["x", "x", "a", "a", "y"], {"a", "b"}) == {
        "nDCG@10": pytest.approx((1 / math.log2(3)) / (1 + 1 / math.log2(3))),
        "Hit@1": 0,
        "Hit@3": 1,
        "Hit@10": 1,
        "recall": 0.5,
        "passages": 5,
    }


def test_a_document_past_the_tenth_counts_only_for_recall():
    metrics = measure(list("0123456789a"), {"a"})
    assert (metrics["nDCG@10"], metrics["Hit@10"], metrics["recall"]) == (0, 0, 1)


def test_each_stage_is_measured_within_the_scope_of_its_query():
    profile, lanes = load_profile("lite"), Lanes()
    documents = {
        "home": [
            Document(id="tax", text="The tax return is due in April."),
            Document(id="pets", text="Our puppy needs a walk every morning."),
        ],
        "work": [Document(id="policy", text="A dog may exercise in the yard.")],
    }
    queries = [
        ("home", "dog exercise", ["pets"]),  # shares no word with its answer
        ("work", "dog exercise", ["policy"]),
        ("home", "thanks!", []),
    ]
    models = Embedder(profile.embedder, lanes), Reranker(profile.reranker, lanes)
    stages = evaluate_search(documents, queries, *models, SearchRule())
    assert {stage: metrics["nDCG@10"] for stage, metrics in stages.items()} == {
        "dense": 1,
        "BM25": 0.5,
        "fusion": 1,
        "fusion, selected": 1,
        "reranked": 1,
        "selected": 1,
    }
    assert evaluate_search(documents, queries[2:], *models, SearchRule()) == {}
