import json

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from recallq.errors import ModelError
from worker.models import graph
from worker.models.embedder import Embedder
from worker.models.files import prepare
from worker.models.reranker import Reranker
from worker.models.session import RunOptions, Session
from worker.models.specs import RerankerSpec
from worker.profiles.loader import load_profile

PROFILES = ["lite", "multilingual"]
BERT = {"model_type": "bert", "hidden_act": "gelu", "hidden_size": 8, "num_attention_heads": 2}


@pytest.mark.parametrize("profile", PROFILES)
def test_vectors_match_sentence_transformers(models, reference, profile):
    embedder, _ = models(profile)
    vectors = embedder.embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors, reference[profile]["vectors"], atol=1e-4)


@pytest.mark.parametrize("profile", PROFILES)
def test_logits_match_sentence_transformers(models, reference, profile):
    _, reranker = models(profile)
    np.testing.assert_allclose(reranker.score(reference["pairs"]), reference[profile]["logits"], atol=1e-3)


def test_an_int8_graph_stays_near_the_logits_and_ignores_neighbours(models, two_lanes, reference):
    exact, pairs = models("lite")[1], reference["pairs"]
    reranker = Reranker(load_profile("lite-int8").reranker, two_lanes)
    logits = reranker.score(pairs * 4)
    np.testing.assert_allclose(logits[: len(pairs)], reference["lite"]["logits"], atol=1)
    assert logits == [reranker.score([pair])[0] for pair in pairs] * 4 != exact.score(pairs * 4)
    assert reranker.spec.fingerprint != exact.spec.fingerprint


def test_int8_weights_lie_in_the_file_whose_hash_is_checked():
    built = onnx.load(prepare(load_profile("lite-int8").reranker).graph, load_external_data=False)
    steps = [tensor for tensor in built.graph.initializer if tensor.data_type == onnx.TensorProto.INT8]
    assert {tensor.data_location for tensor in steps} == {onnx.TensorProto.EXTERNAL}


def test_a_published_graph_cannot_be_quantized():
    with pytest.raises(ValueError, match="int8 needs"):
        RerankerSpec(source="some/model", weights="model.onnx", int8=True)


def test_the_shortened_last_layer_gives_the_first_token_of_the_full_one(models, two_lanes, reference):
    full, _ = models("lite")
    rows = [full.tokens.row(full.tokens.ids(text)) for text in reference["texts"]]
    states = Session(prepare(full.spec), "cpu", []).run(rows, RunOptions())[:, 0]
    first_token = Embedder(full.spec.model_copy(update={"pooling": "cls"}), two_lanes)
    expected = states / np.linalg.norm(states, axis=1, keepdims=True)
    np.testing.assert_allclose(first_token.embed_passages(reference["texts"] * 8)[:7], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (BERT | {"model_type": "gemma3_text"}, "only BERT and XLM-R"),
        (BERT | {"hidden_act": "relu"}, "only BERT and XLM-R"),
        (BERT | {"num_hidden_layers": 1}, "word_embeddings"),
    ],
)
def test_a_checkpoint_that_cannot_be_built_says_why(tmp_path, config, cause):
    save_file({"other": np.zeros(1, np.float32)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=f"{cause}.*Export the model to ONNX"):
        graph.build(tmp_path / "model.safetensors", tmp_path / "config.json", "mean", tmp_path / "out.onnx")


def test_a_file_that_is_no_graph_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_text("<html>Sign in to continue</html>")
    with pytest.raises(ModelError, match="is not an ONNX graph"):
        graph.inspect(tmp_path / "model.onnx")
