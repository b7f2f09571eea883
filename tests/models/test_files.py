import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from recallq.errors import ModelError, ProfileError
from tests.support.stem_layouts import built_in_specs
from worker.models import cache
from worker.models.files import prepare, resolve
from worker.models.graphs import published
from worker.profiles.loader import dump_profile, load_profile, resolve_profile


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "cache")


@pytest.fixture
def copied(tmp_path, own_cache):
    """Gives a resolved spec on a copy of its folder, which a test may then damage."""

    def copy(spec):
        folder = shutil.copytree(spec.source, tmp_path / "model")
        return resolve(spec.model_copy(update={"source": str(folder)})), folder

    return copy


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def cut_short(path):
    os.truncate(path, path.stat().st_size - 1)


def alter_quietly(path):
    """Change one byte, and keep the size and the modification time."""
    before = path.stat()
    with path.open("r+b") as file:
        first = file.read(1)[0]
        file.seek(0)
        file.write(bytes([first ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_resolving_fills_in_the_commit_and_the_hashes():
    pinned, _ = built_in_specs("lite")
    spec = resolve(pinned.model_copy(update={"commit": None, "files": {}}))
    assert spec.commit
    assert spec.files["model.safetensors"] == pinned.files["model.safetensors"]
    assert resolve(spec) == spec


def test_external_weights_are_found_and_pinned_without_being_named(layouts):
    assert "model.onnx.data" not in layouts.embedder.hashes
    data = Path(layouts.embedder.source, "model.onnx.data")
    assert resolve(layouts.embedder).files["model.onnx.data"] == sha256(data)


@pytest.mark.parametrize("damage", [cut_short, alter_quietly])
@pytest.mark.parametrize("name", ["model.onnx.data", "tokenizer.json"])
def test_a_damaged_file_is_refused_by_name_with_both_hashes(layouts, copied, damage, name):
    spec, folder = copied(layouts.embedder)
    damage(folder / name)
    with pytest.raises(ModelError, match=f"{name}.*{spec.files[name]}.*{sha256(folder / name)}"):
        resolve(spec)


def test_a_warm_start_reads_no_weights_but_still_notices_a_change(layouts, copied, monkeypatch):
    spec, folder = copied(layouts.reranker)
    time.sleep(2)  # A hash is remembered only once its file has settled.
    resolve(spec)
    with monkeypatch.context() as patch:
        patch.setattr(hashlib, "file_digest", lambda *_: pytest.fail("hashed again"))
        assert resolve(spec) == spec
    alter_quietly(folder / spec.weights)
    with pytest.raises(ModelError, match="altered or cut short"):
        resolve(spec)


def test_a_file_that_the_manifest_does_not_list_is_refused(layouts, copied):
    spec, folder = copied(layouts.reranker)
    (folder / "config.json").write_text("{}")
    unpinned = spec.model_copy(update={"files": dict.fromkeys(layouts.reranker.files, "")})
    with pytest.raises(ModelError, match=r"config\.json .* stem-model\.json does not list"):
        resolve(unpinned)


@pytest.mark.parametrize("removed", [[], ["stem-model.json"], ["stem-model.json", "config.json"]])
def test_stem_from_folders_of_the_same_files_is_the_same_profile(layouts, tmp_path, removed):
    (tmp_path / "parent.toml").write_text(dump_profile(layouts))
    for role in ("embedder", "reranker"):
        shutil.copytree(getattr(layouts, role).source, tmp_path / role, copy_function=os.link)
    for name in removed:
        (tmp_path / "reranker" / name).unlink()
    mine = 'extends = "parent.toml"\nembedder.source = "embedder"\nreranker.source = "reranker"'
    (tmp_path / "mine.toml").write_text(mine)
    assert resolve_profile(load_profile(tmp_path / "mine.toml")).id == resolve_profile(layouts).id


def test_the_real_stem_reranker_in_a_folder_fits_the_cards_thresholds(tmp_path, monkeypatch):
    """The real files cannot be had in a test, so stand-ins are given their published hashes."""
    stem = load_profile("stem")
    (tmp_path / "onnx").mkdir()
    for name in stem.reranker.files:
        (tmp_path / name).touch()
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(cache, "sha256", lambda path: stem.reranker.files[str(path.relative_to(tmp_path))])
    monkeypatch.setattr(published, "inspect", lambda _: ([], True, {"logits": 2}))
    (tmp_path / "mine.toml").write_text('extends = "stem"\nreranker.source = "."')
    assert resolve(load_profile(tmp_path / "mine.toml").reranker).fingerprint == stem.calibration.reranker


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ('source = "other/model"', set()),
        (f'commit = "{"1" * 40}"', {"commit", "manifest"}),
        ('source = "join3r/stem-gte-memory"', {"commit", "manifest", "files"}),
    ],
)
def test_other_files_inherit_nothing_that_describes_the_parents(tmp_path, change, kept):
    own = {"tokenizer.json": "a" * 64}
    text = f'extends = "stem"\n[reranker]\n{change}\nfiles."tokenizer.json" = "{own["tokenizer.json"]}"'
    (tmp_path / "mine.toml").write_text(text)
    spec = load_profile(tmp_path / "mine.toml").reranker
    found = {"commit": spec.commit, "manifest": spec.manifest, "files": spec.files != own}
    assert {key for key, value in found.items() if value} == kept


@pytest.mark.parametrize("text", ['extends = "lite-int8"', 'extends = "lite"\nreranker.int8 = true'])
def test_a_profile_that_asks_for_int8_is_told_how_to_upgrade(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ProfileError, match=r"now runs in int8 on a CPU.*(Use `lite`|Delete that line)"):
        load_profile(tmp_path / "mine.toml")


def test_a_missing_file_is_named(layouts, copied):
    spec, folder = copied(layouts.embedder)
    (folder / "model.onnx.data").unlink()
    with pytest.raises(ModelError, match=r"model\.onnx\.data is missing"):
        resolve(spec)


def test_empty_broken_or_missing_files_in_the_cache_are_built_again(own_cache):
    spec, _ = built_in_specs("lite")
    graph = prepare(spec).built("int8")
    built = {path: sha256(path) for path in cache.folder().iterdir() if path.suffix in (".onnx", ".data")}

    def empty_all():
        for path in cache.folder().iterdir():
            path.write_bytes(b"")

    for damage in (empty_all, graph.unlink, lambda: alter_quietly(next(cache.folder().glob("*.data")))):
        damage()
        resolve(spec)
        assert {path: sha256(path) for path in built} == built


def test_a_cache_that_cannot_be_written_is_named(own_cache, tmp_path):
    (tmp_path / "cache").write_text("a file, where a folder should be")
    with pytest.raises(ModelError, match="XDG_CACHE_HOME"):
        resolve(built_in_specs("lite")[0])


def test_a_limit_past_the_checkpoints_positions_is_refused():
    _, spec = built_in_specs("multilingual")
    with pytest.raises(ModelError, match=r"at most 512 tokens\. Lower `max_tokens`"):
        resolve(spec.model_copy(update={"max_tokens": 513}))


def test_workers_that_start_together_offline_build_once_and_load_no_runtime(tmp_path):
    spec = resolve(built_in_specs("lite")[1])
    script = f"""
import json, sys, threading
from worker.models.files import resolve
from worker.models.specs import RerankerSpec
spec = resolve(RerankerSpec(**{spec.model_dump()!r}))
print(json.dumps([spec.fingerprint, threading.active_count(), "onnxruntime" in sys.modules]))
"""
    changes = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "HF_HUB_CACHE": HF_HUB_CACHE}
    options = {"env": os.environ | changes | {"HF_HUB_OFFLINE": "1"}, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(3)]
    outputs = [worker.communicate()[0] for worker in workers]
    assert [json.loads(out.splitlines()[-1]) for out in outputs] == [[spec.fingerprint, 1, False]] * 3
    assert "".join(outputs).count("building_graph") == 1
