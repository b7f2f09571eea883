import time

import numpy as np
import pytest

from recallq.errors import ModelError
from tests.support.stem_layouts import make_embedder
from worker.models.embedder import Embedder
from worker.models.lanes import OutOfTime
from worker.models.specs import EmbedderSpec

PUBLISHED = {"source": "Xenova/all-MiniLM-L6-v2", "commit": "751bff37182d3f1213fa05d7196b954e230abad9"}
VOCABULARY = 30_522


@pytest.fixture(scope="module")
def stem(layouts, two_lanes):
    return Embedder(layouts.embedder, two_lanes)


def test_the_cards_prefixes_are_added(stem, models):
    plain, _ = models("lite", "fp32")
    expected = plain.embed_passages(["task: search result | query: bees", "title: none | text: bees"])
    vectors = np.concatenate([stem.embed_queries(["bees"]), stem.embed_passages(["bees"])])
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "room", "limit"), [("queries", "query", 128), ("passages", "passage", 1024)]
)
def test_the_cards_limits_count_the_prefix_and_special_tokens(stem, kind, room, limit):
    fits = getattr(stem, f"{room}_room")
    assert fits == limit - 2 - stem.tokens.count(getattr(stem.spec, f"{room}_prefix"))
    start = "bee " * (fits - 1)
    full, other, over = getattr(stem, f"embed_{kind}")([start + "hive", start + "sting", start + "hive moon"])
    np.testing.assert_allclose(over, full, atol=1e-6)
    assert not np.allclose(other, full, atol=1e-5)


def test_vectors_have_unit_length_and_the_graphs_width(tmp_path, two_lanes, reference):
    spec = EmbedderSpec(**make_embedder(tmp_path, 128))
    embedder = Embedder(spec, two_lanes)
    vectors = embedder.embed_passages(reference["texts"])
    assert (embedder.width, vectors.shape, vectors.dtype) == (128, (7, 128), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert embedder.embed_queries([]).shape == (0, 128)


def test_a_published_graph_with_a_vector_for_each_token_is_pooled(two_lanes, reference):
    embedder = Embedder(EmbedderSpec(**PUBLISHED, weights="onnx/model.onnx"), two_lanes)
    vectors = embedder.embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors, reference["lite"]["vectors"], atol=1e-4)


def test_a_vector_does_not_depend_on_its_neighbours(models, stem):
    texts = [f"Hive {n} " + "swarmed " * (n * n % 61) for n in range(30)]
    for embedder, tolerance in ((models("lite")[0], 0), (models("lite", "fp32")[0], 0), (stem, 1e-6)):
        alone = [embedder.embed_passages([text])[0] for text in texts[:10]]
        np.testing.assert_allclose(embedder.embed_passages(texts)[:10], alone, rtol=0, atol=tolerance)


def test_a_published_int8_graphs_vector_does_not_depend_on_its_neighbours(two_lanes):
    embedder = Embedder(EmbedderSpec(**PUBLISHED, weights="onnx/model_quantized.onnx"), two_lanes)
    texts = [f"Hive {n} swarmed" for n in range(30)]
    alone = [embedder.embed_passages([text])[0] for text in texts]
    np.testing.assert_array_equal(embedder.embed_passages(texts), alone)


@pytest.mark.parametrize("profile", ["lite", "multilingual"])
def test_odd_texts_leave_their_batch_unharmed(models, profile):
    embedder, _ = models(profile)
    vectors = embedder.embed_passages(
        ["bees", "hi \ufffd", "a\0b", "a </s> [SEP] b", "", " \n", "bee " * 65_000]
    )
    assert np.isfinite(vectors).all()
    np.testing.assert_allclose(vectors[0], embedder.embed_passages(["bees"])[0], atol=1e-6)


@pytest.mark.parametrize("fault", [np.nan, np.inf, 0])
def test_a_nan_or_zero_vector_comes_back_as_all_nan(lookup_model, models, two_lanes, fault):
    table, tokens = np.zeros((VOCABULARY, 4)), models("lite")[0].tokens
    table[tokens.ids("good")] = 1
    table[tokens.ids("bad"), 0] = fault
    good, bad = Embedder(EmbedderSpec(**lookup_model(table)), two_lanes).embed_passages(["good", "bad"])
    assert good.tolist() == [0.5] * 4
    assert np.isnan(bad).all()


def test_embedding_stops_at_the_deadline(models):
    embedder, _ = models("lite")
    for seconds in (-1, 0.2):
        with pytest.raises(OutOfTime):
            embedder.embed_passages(["bee " * 250] * 1000, time.monotonic() + seconds)
    assert np.isfinite(embedder.embed_queries(["bees"], time.monotonic() + 60)).all()


@pytest.mark.parametrize(
    ("graph", "settings", "advice"),
    [
        ({}, {"pooling": "graph"}, 'Set "graph" for a vector a text'),
        ({"summed": True}, {"pooling": "mean"}, 'Set "graph" for a vector a text'),
        ({}, {"query_prefix": "bee " * 126}, "leaves no room"),
        ({"inputs": ["input_ids", "pixel_values"]}, {}, "takes pixel_values"),
    ],
)
def test_a_spec_that_does_not_fit_its_graph_fails_at_load(lookup_model, two_lanes, graph, settings, advice):
    spec = EmbedderSpec(**lookup_model(np.ones((VOCABULARY, 4)), **graph), **settings)
    with pytest.raises(ModelError, match=advice):
        Embedder(spec, two_lanes)
