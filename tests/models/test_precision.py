import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.support.stem_layouts import built_in_specs
from worker.models import cache, precision
from worker.models.embedder import Embedder
from worker.models.files import prepare
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.models.session import Session

EMBEDDER, RERANKER = built_in_specs("lite")


@pytest.fixture
def another_processor(monkeypatch, tmp_path):
    """Makes the check run afresh, on a processor where int8 takes the given share of fp32's time."""

    def use(share):
        monkeypatch.setattr(precision, "_processor", lambda: [str(tmp_path), share])
        monkeypatch.setattr(precision, "_seconds", lambda s, _: share if s.precision == "int8" else 1)

    return use


@pytest.mark.parametrize("profile", ["lite", "multilingual"])
def test_the_small_models_run_in_int8_near_sentence_transformers(another_processor, reference, profile):
    another_processor(0.5)
    specs, lanes = built_in_specs(profile), Lanes()
    embedder, reranker = Embedder(specs[0], lanes), Reranker(specs[1], lanes)
    assert (embedder.precision, reranker.precision) == ("int8", "int8")
    cosines = (embedder.embed_passages(reference["texts"]) * reference[profile]["vectors"]).sum(1)
    assert 0.98 < cosines.min() < 0.99999
    np.testing.assert_allclose(reranker.score(reference["pairs"]), reference[profile]["logits"], atol=0.6)


def test_precision_is_no_part_of_a_model(models):
    for usual, forced in zip(models("lite"), models("lite", "fp32"), strict=True):
        assert (forced.precision, forced.spec) == ("fp32", usual.spec)
    assert models("lite")[0].spec.fingerprint == "b29575aa02e5"


def test_a_processor_on_which_int8_is_no_faster_runs_fp32(another_processor):
    another_processor(1.05)
    assert Embedder(EMBEDDER, Lanes()).precision == "fp32"


def test_a_checkpoint_that_int8_harms_runs_in_fp32(tmp_path, monkeypatch, reference):
    source, folder = prepare(EMBEDDER).tokenizer.parent, tmp_path / "model"
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "cache")
    folder.mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(source / name, folder / name)
    # One value is made 10,000 times too large and then shrunk back, which changes nothing in fp32.
    tensors, layer = load_file(source / "model.safetensors"), "encoder.layer.0.attention"
    tensors[f"{layer}.self.value.weight"][0] *= 1e4
    tensors[f"{layer}.self.value.bias"][0] *= 1e4
    tensors[f"{layer}.output.dense.weight"][:, 0] /= 1e4
    save_file(tensors, folder / "model.safetensors")
    embedder = Embedder(EMBEDDER.model_copy(update={"source": str(folder), "files": {}}), Lanes())
    assert embedder.precision == "fp32"
    vectors = embedder.embed_passages(reference["texts"])
    np.testing.assert_allclose(vectors, reference["lite"]["vectors"], atol=1e-4)


def test_where_rounding_follows_the_pass_each_pair_gets_its_own(another_processor, monkeypatch):
    another_processor(0.5)
    run = Session.run
    monkeypatch.setattr(Session, "run", lambda self, rows, *rest: run(self, rows, *rest) + 1e-5 * len(rows))
    reranker, pairs = Reranker(RERANKER, Lanes(1)), precision.SAMPLE_PAIRS
    assert reranker.score(pairs) == [reranker.score([pair])[0] for pair in pairs]


def test_a_warm_cache_that_is_read_only_still_serves(another_processor, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    prepare(EMBEDDER)
    another_processor(0.5)
    monkeypatch.setattr(cache, "FileLock", refuse)
    monkeypatch.setattr(Path, "write_text", refuse)
    assert Embedder(EMBEDDER, Lanes()).precision == "int8"
