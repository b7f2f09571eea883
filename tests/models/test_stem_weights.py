"""The real `stem` models: 1.6 GB to download. Skipped, with the reason, if they cannot be had."""

import numpy as np
import pytest

from recallq.errors import ModelError
from tests.support.stem_layouts import built_in_specs
from worker.models.embedder import Embedder
from worker.models.hub import download
from worker.models.reranker import Reranker

EMBEDDER, RERANKER = built_in_specs("stem")
QUERY = "Can you suggest somewhere for dinner tonight?"
FACTS = ["The user is vegetarian and likes Thai restaurants.", "The user's bicycle has a steel frame."]


def available(spec):
    """Only a failed download skips. A wrong hash or a graph that will not load must fail."""
    try:
        download(spec.source, spec.commit, spec.weights)
    except ModelError as error:
        pytest.skip(str(error))
    return spec


def test_the_real_embedder_finds_the_relevant_fact(two_lanes):
    embedder = Embedder(available(EMBEDDER), two_lanes)
    relevant, other = embedder.embed_passages(FACTS) @ embedder.embed_queries([QUERY])[0]
    assert embedder.width == 768
    assert relevant > other
    assert np.isfinite(embedder.embed_passages(["bee " * 2000, "<eos>"])).all()


def test_the_real_reranker_ranks_the_relevant_fact_first(two_lanes):
    reranker = Reranker(available(RERANKER), two_lanes)
    relevant, other, too_long = reranker.score([(QUERY, text) for text in [*FACTS, "bee " * 9000]])
    assert relevant > other
    assert too_long == "too_long"
    assert reranker.score([(QUERY, FACTS[1])]) == [other]
