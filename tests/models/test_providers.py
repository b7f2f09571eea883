"""The tests on a GPU run when RECALLQ_TEST_PROVIDER is `cuda` or `vulkan`."""

import os
import sys

import numpy as np
import onnxruntime
import pytest

from recallq.errors import ModelError
from tests.support.stem_layouts import built_in_specs
from worker.models import providers, session
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker

GPU = os.environ.get("RECALLQ_TEST_PROVIDER")
on_gpu = pytest.mark.skipif(not GPU, reason="set RECALLQ_TEST_PROVIDER to cuda or vulkan")
EMBEDDER, RERANKER = built_in_specs("lite")


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA is here")
def test_missing_cuda_is_an_error_that_names_what_to_install():
    with pytest.raises(ModelError, match="onnxruntime-gpu"):
        Embedder(EMBEDDER, Lanes(provider="cuda"))


def test_cuda_that_is_installed_but_does_not_start_is_never_a_cpu_run(monkeypatch):
    load = providers._load
    monkeypatch.setattr(providers, "_load", lambda graph, _: load(graph, "cpu"))
    with pytest.raises(ModelError, match="did not start"):
        Embedder(EMBEDDER, Lanes(provider="cuda"))


@pytest.mark.skipif(GPU == "vulkan", reason="the plugin is in use")
def test_a_missing_webgpu_plugin_is_an_error_that_names_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_webgpu", None)
    with pytest.raises(ModelError, match=r"not installed.*onnxruntime-ep-webgpu"):
        Reranker(RERANKER, Lanes(provider="vulkan"))


@pytest.fixture
def passes(monkeypatch):
    """Lets the batching for a GPU run on the CPU, and collects the shape of each pass."""
    shapes, run = [], session.Session.run

    def watched(self, rows, options, length=0):
        shapes.append((len(rows), length))
        return run(self, rows, options, length)

    monkeypatch.setattr(session, "load", lambda graph, _: providers.load(graph, "cpu"))
    monkeypatch.setattr(session.Session, "run", watched)
    return shapes


def test_for_a_gpu_fp32_pairs_are_batched_in_shapes_that_follow_from_the_pair(passes, reference):
    reranker = Reranker(RERANKER, Lanes(1, provider="cuda"))
    passes.clear()
    logits = reranker.score(reference["pairs"] + reference["pairs"][:5] * 3)
    assert passes == [(16, 64), (2, 512), (16, 64)]
    np.testing.assert_allclose(logits[:6], reference["lite"]["logits"], atol=1e-3)


def test_for_a_gpu_int8_pairs_still_go_one_at_a_time(passes, layouts, reference):
    reranker = Reranker(layouts.reranker, Lanes(provider="cuda"))
    passes.clear()
    reranker.score(reference["pairs"][:3])
    assert [size for size, _ in passes] == [1, 1, 1]


@on_gpu
def test_on_a_gpu_vectors_match_sentence_transformers(reference):
    vectors = Embedder(EMBEDDER, Lanes(provider=GPU)).embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors, reference["lite"]["vectors"], atol=1e-4)


@on_gpu
def test_on_a_gpu_logits_match_sentence_transformers_whatever_their_neighbours(reference):
    reranker, pairs = Reranker(RERANKER, Lanes(provider=GPU)), reference["pairs"]
    logits = reranker.score(pairs)
    np.testing.assert_allclose(logits, reference["lite"]["logits"], atol=1e-3)
    assert reranker.score(pairs[4:0:-1]) == logits[4:0:-1]


@on_gpu
def test_on_a_gpu_the_stem_layouts_run(layouts, reference, two_lanes):
    texts, pairs, lanes = reference["texts"][:3], reference["pairs"][:3], Lanes(provider=GPU)
    expected = Embedder(layouts.embedder, two_lanes).embed_queries(texts)
    np.testing.assert_allclose(Embedder(layouts.embedder, lanes).embed_queries(texts), expected, atol=1e-4)
    logits = Reranker(layouts.reranker, lanes).score(pairs)
    np.testing.assert_allclose(logits, reference["lite"]["logits"][:3], atol=1)
