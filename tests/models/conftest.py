import functools
import json
import shutil
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.stem_layouts import built_in_specs, make_stem_profile
from worker.models.embedder import Embedder
from worker.models.hub import download
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loader import load_profile


@pytest.fixture(scope="session")
def reference():
    """What sentence-transformers computes, as recorded by benchmarks/reference.py."""
    return json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.fixture(scope="session")
def two_lanes():
    return Lanes(2)


@pytest.fixture(scope="package")
def models(two_lanes):
    """Gives the embedder and reranker of a built-in profile, loaded once in each precision."""

    @functools.cache
    def load(profile, precision="auto"):
        embedder, reranker = built_in_specs(profile)
        lanes = two_lanes if precision == "auto" else Lanes(2, precision=precision)
        return Embedder(embedder, lanes), Reranker(reranker, lanes)

    yield load
    load.cache_clear()


@pytest.fixture(scope="session")
def layouts(tmp_path_factory):
    """The `stem` profile on folders with its layouts."""
    return load_profile(str(make_stem_profile(tmp_path_factory.mktemp("layouts"))))


@pytest.fixture
def lookup_model(tmp_path):
    """Makes a folder whose graph gives `table[id]` for each token, or with `summed`, their sum."""

    def make(table, *, summed=False, inputs=("input_ids",)):
        spec, _ = built_in_specs("lite")
        shutil.copyfile(download(spec.source, spec.commit, "tokenizer.json"), tmp_path / "tokenizer.json")
        total = helper.make_node("ReduceSum", ["rows"], ["out"], axes=[1], keepdims=0)
        graph = helper.make_graph(
            [
                helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
                total if summed else helper.make_node("Identity", ["rows"], ["out"]),
            ],
            "lookup",
            [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"]) for name in inputs],
            [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(table.astype("float32"), "table")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=9)
        onnx.save(model, tmp_path / "model.onnx")
        return {"source": str(tmp_path), "weights": "model.onnx"}

    return make
