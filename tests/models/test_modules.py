"""Architectures, pooling and the steps after it, on tiny models."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from recallq.errors import ModelError
from tests.support import tiny_models
from tests.support.stem_layouts import built_in_specs
from tests.support.tiny_models import EMBEDDERS, RERANKERS, SQUARE, bert, dense, pooling
from worker.models import cache, session
from worker.models.embedder import Embedder
from worker.models.files import prepare, resolve
from worker.models.lanes import Lanes
from worker.models.providers import load
from worker.models.reranker import Reranker
from worker.models.specs import EmbedderSpec, RerankerSpec

EXPECTED = json.loads((tiny_models.REFERENCES / "tiny_reference.json").read_text())
FP32 = Lanes(1, precision="fp32")


@pytest.fixture
def tiny(tmp_path):
    tokenizer = prepare(built_in_specs("lite")[1]).tokenizer
    return lambda *model: tiny_models.write(tmp_path, tokenizer, *model)


@pytest.fixture(params=["cpu", "gpu's graph"])
def lanes(request, monkeypatch):
    if request.param == "cpu":
        return FP32
    if provider := os.environ.get("RECALLQ_TEST_PROVIDER"):
        return Lanes(1, provider=provider)
    monkeypatch.setattr(session, "load", lambda graph, _: load(graph, "cpu"))
    return Lanes(1, provider="cuda")


def as_published(model, folder):
    """The model with an ONNX graph that stops at the tokens' states, as Ettin's does."""
    (folder / "modules.json").rename(folder / "aside")
    graph = onnx.load(prepare(EmbedderSpec(**model)).graph)
    (folder / "aside").rename(folder / "modules.json")
    graph.graph.node[-1].output[0] = graph.graph.output[0].name = "last_hidden_state"
    onnx.save(graph, folder / "model.onnx")
    return model | {"weights": "model.onnx"}


@pytest.mark.parametrize("name", EMBEDDERS)
def test_vectors_match_sentence_transformers(tiny, lanes, reference, name):
    vectors = Embedder(EmbedderSpec(**tiny(*EMBEDDERS[name])), lanes).embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors[:, :8], EXPECTED[name], atol=1e-4)


@pytest.mark.parametrize("name", RERANKERS)
def test_logits_match_sentence_transformers(tiny, lanes, reference, name):
    logits = Reranker(RerankerSpec(**tiny(*RERANKERS[name])), lanes).score(reference["pairs"])
    np.testing.assert_allclose(logits, EXPECTED[name], atol=1e-4)


def test_steps_follow_a_published_embedder(tiny, tmp_path, reference):
    spec = EmbedderSpec(**as_published(tiny(*EMBEDDERS["distilbert-dense"]), tmp_path))
    vectors = Embedder(spec, FP32).embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors, EXPECTED["distilbert-dense"], atol=1e-4)


def test_a_scoring_head_follows_a_published_graph_that_stops_before_it(tiny, tmp_path, reference):
    spec = RerankerSpec(**as_published(tiny(*RERANKERS["like-ettin"]), tmp_path))
    np.testing.assert_allclose(
        Reranker(spec, FP32).score(reference["pairs"]), EXPECTED["like-ettin"], atol=1e-4
    )
    (tmp_path / "modules.json").unlink()
    with pytest.raises(ModelError, match=r"modules\.json, put that"):
        Reranker(spec, FP32)


def test_a_graphs_own_pooled_output_is_used_and_no_step_is_applied_twice(lookup_model, tmp_path):
    model = lookup_model(np.tile([3, 4], (30_522, 1)))
    graph = onnx.load(tmp_path / "model.onnx")
    graph.graph.node.append(helper.make_node("ReduceMax", ["out"], ["most"], axes=[1], keepdims=0))
    graph.graph.node.append(helper.make_node("Neg", ["most"], ["sentence_embedding"]))
    graph.graph.output.append(helper.make_tensor_value_info("sentence_embedding", TensorProto.FLOAT, None))
    onnx.save(graph, tmp_path / "model.onnx")
    tiny_models.write_modules(tmp_path, pooling(), dense(5, 2, "Tanh"))
    np.testing.assert_allclose(Embedder(EmbedderSpec(**model), FP32).embed_passages(["a"]), [[-0.6, -0.8]])


def test_a_recorded_spec_without_steps_keeps_its_vectors_and_its_revision(tiny, tmp_path, reference):
    transformer, *modules = EMBEDDERS["bert-max-steps"]
    plain = Embedder(EmbedderSpec(**tiny(transformer)), FP32)
    recorded = plain.spec.model_dump_json()
    tiny_models.write_modules(tmp_path, *modules)

    served = Embedder(EmbedderSpec.model_validate_json(recorded), FP32)
    assert "steps" not in json.loads(recorded)
    assert served.spec.fingerprint == plain.spec.fingerprint
    np.testing.assert_array_equal(*(model.embed_passages(reference["texts"]) for model in (served, plain)))

    applied = EmbedderSpec.model_validate_json(resolve(served.spec).model_dump_json())
    assert applied.fingerprint != plain.spec.fingerprint
    vectors = Embedder(applied, FP32).embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors[:, :8], EXPECTED["bert-max-steps"], atol=1e-4)


def test_a_steps_weights_are_pinned(tiny, tmp_path):
    spec = resolve(EmbedderSpec(**tiny(*EMBEDDERS["distilbert-dense"])))
    weights = tmp_path / "2_Dense/model.safetensors"
    assert spec.files["2_Dense/model.safetensors"] == cache.sha256(weights)
    weights.write_bytes(weights.read_bytes()[:-1] + b"\0")
    with pytest.raises(ModelError, match=r"2_Dense/model\.safetensors .* altered"):
        prepare(spec)


@pytest.mark.parametrize(
    ("modules", "cause"),
    [
        ([("CNN", {}, {}), pooling()], "step 1 is CNN"),
        ([pooling(), ("Router", {}, {})], "step 2 is Router"),
        ([pooling(pooling_mode="weightedmean")], "pools by weightedmean"),
        ([pooling(pooling_mode_cls_token=True, pooling_mode_mean_tokens=True)], "pools by cls with mean"),
        ([pooling(include_prompt=False)], "leaves the prefix out"),
        ([pooling(), dense(*SQUARE, "Mish")], "activation torch.nn.Mish"),
        ([pooling(), dense(*SQUARE, "Tanh", use_residual=True)], "not a plain layer"),
    ],
)
def test_a_step_that_cannot_be_run_is_named(tiny, modules, cause):
    with pytest.raises(ModelError, match=f"{cause}.*Export the whole model to ONNX"):
        resolve(EmbedderSpec(**tiny(bert(), *modules), query_prefix="query: "))
