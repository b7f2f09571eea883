import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import save_file

from recallq.errors import ModelError
from worker.models.embedder import Embedder
from worker.models.files import prepare
from worker.models.graphs.build import build_encoder
from worker.models.graphs.published import inspect
from worker.models.graphs.writer import quantize_weights
from worker.models.lanes import Lanes
from worker.models.session import RunOptions, Session
from worker.profiles.loader import load_profile

PROFILES = ["lite", "multilingual"]
BERT = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "hidden_size": 8,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}


@pytest.mark.parametrize("profile", PROFILES)
def test_vectors_match_sentence_transformers(models, reference, profile):
    embedder, _ = models(profile, "fp32")
    vectors = embedder.embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors, reference[profile]["vectors"], atol=1e-4)


@pytest.mark.parametrize("profile", PROFILES)
def test_logits_match_sentence_transformers(models, reference, profile):
    _, reranker = models(profile, "fp32")
    np.testing.assert_allclose(reranker.score(reference["pairs"]), reference[profile]["logits"], atol=1e-3)


def test_weights_lie_in_the_file_whose_hash_is_checked():
    built = onnx.load(prepare(load_profile("lite").reranker).built("int8"), load_external_data=False)
    steps = [tensor for tensor in built.graph.initializer if tensor.data_type == onnx.TensorProto.INT8]
    assert {tensor.data_location for tensor in steps} == {onnx.TensorProto.EXTERNAL}


@settings(derandomize=True, max_examples=50)
@given(
    arrays(np.float32, st.tuples(st.integers(1, 3), st.integers(1, 9)), elements=st.floats(-9, 9, width=32))
)
def test_two_neighbouring_int8_products_never_overflow_16_bits(matrix):
    steps, scales = quantize_weights(matrix)
    assert (np.abs(steps * scales[:, None] - matrix) <= 0.501 * scales[:, None]).all()
    assert np.abs(steps).max() <= 127
    assert 255 * np.abs(steps[:, :-1:2] + steps[:, 1::2]).max(initial=0) < 2**15


def test_the_shortened_last_layer_gives_the_first_token_of_the_full_one(models, reference):
    full, lanes = models("lite", "fp32")[0], Lanes(precision="fp32")
    first = full.spec.model_copy(update={"pooling": "cls"})
    rows = [full.tokens.row(full.tokens.ids(text)) for text in reference["texts"]]
    states = Session(replace(prepare(full.spec), spec=first), lanes, "fp32").run(rows, RunOptions())
    first_token = Embedder(first, lanes)
    expected = states / np.linalg.norm(states, axis=1, keepdims=True)
    np.testing.assert_allclose(first_token.embed_passages(reference["texts"] * 8)[:7], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (BERT | {"model_type": "gemma3_text"}, "not gemma3_text"),
        (BERT | {"hidden_act": "relu"}, "hidden_act is relu"),
        (BERT, "word_embeddings"),
    ],
)
def test_a_checkpoint_that_cannot_be_built_says_why(tmp_path, config, cause):
    save_file({"other": np.zeros(1, np.float32)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=f"{cause}.*Export the whole model to ONNX"):
        build_encoder(tmp_path / "model.safetensors", tmp_path / "config.json", "tokens", tmp_path / "out")


@pytest.mark.parametrize("content", ["<html>Sign in to continue</html>", ""])
def test_a_file_that_is_no_graph_is_refused(tmp_path, content):
    (tmp_path / "model.onnx").write_text(content)
    with pytest.raises(ModelError, match="is not an ONNX graph"):
        inspect(tmp_path / "model.onnx")
