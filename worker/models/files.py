"""Turn a spec into verified files on this disk: download, check hashes, and build the graph if need be."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any, Generic, NamedTuple, TypeVar

import structlog

from recallq.errors import ModelError
from worker.models import cache
from worker.models.specs import CONFIG, TOKENIZER, EmbedderSpec, ModelSpec, RerankerSpec

S = TypeVar("S", bound=ModelSpec)

log = structlog.get_logger()


class ModelFiles(NamedTuple, Generic[S]):
    spec: S
    tokenizer: Path
    graph: Path  # the published one, or the one that was built for a GPU
    quantized: bool  # whether a published graph scales its activations by the extremes of a whole pass

    def built(self, variant: str) -> Path:
        """Another of a checkpoint's graphs: "int8" or "fp32", both for a CPU."""
        return self.graph.with_suffix("").with_suffix(f".{variant}.onnx")


def resolve(spec: S) -> S:
    """Get a model ready to load, and return its spec with the commit and every hash filled in."""
    return prepare(spec).spec


def prepare(spec: S) -> ModelFiles[S]:
    """Like `resolve`, with the paths. On a warm cache it needs no network and reads no weights."""
    try:
        return _prepare(spec)
    except OSError as error:
        raise ModelError(
            f"Cannot prepare {spec.source}: {error}. Check that its files are readable, and that "
            f"{cache.folder()} (set by XDG_CACHE_HOME) is writable and has room."
        ) from error


def _prepare(spec: S) -> ModelFiles[S]:
    weights = _fetch(spec, spec.weights)
    folder = weights.parents[len(PurePosixPath(spec.weights).parts) - 1]
    if not spec.is_folder:
        # The Hub's cache names a snapshot for its commit, so every other file comes from the same one.
        spec = spec.model_copy(update={"commit": folder.name})
    hashes = {name: _verify(spec, name) for name in spec.hashes}
    external, quantized = ([], False) if spec.is_checkpoint else _inspect(weights, hashes[spec.weights])
    for location in external:
        name = str(PurePosixPath(spec.weights).parent / location)
        hashes[name] = _verify(spec, name)
    spec = spec.model_copy(update={"files": hashes})
    if isinstance(spec, RerankerSpec) and spec.manifest:
        _check_manifest(spec, spec.manifest)
    graph = _built_graph(spec, folder) if spec.is_checkpoint else weights
    return ModelFiles(spec, folder / TOKENIZER, graph, quantized)


def _fetch(spec: ModelSpec, name: str) -> Path:
    if spec.is_folder:
        path = Path(spec.source, name)
        if not path.is_file():
            raise ModelError(f"{path} is missing. Copy it there, or correct the model in the profile.")
        return path

    # Importing the Hub's client costs memory and time that a model in a folder should not pay.
    from worker.models.hub import download

    return download(spec.source, spec.commit, name)


def _verify(spec: ModelSpec, name: str) -> str:
    path = _fetch(spec, name)
    found = cache.sha256(path)
    expected = spec.files.get(name) or _published_hash(path) or found
    if found != expected:
        remedy = "Restore it" if spec.is_folder else f"Delete {path.resolve()} to download it again"
        raise ModelError(
            f"{name} of {spec.source} is altered or cut short: expected SHA-256 {expected}, found {found}. "
            f"{remedy}, or pin the new hash in the profile if the change is yours."
        )
    return found


def _published_hash(path: Path) -> str | None:
    """The Hub's cache links a large file to a blob named for its SHA-256, which covers unpinned models."""
    blob = path.resolve()
    return blob.name if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name) else None


def _check_manifest(spec: ModelSpec, manifest: str) -> None:
    listed = _fetch(spec, manifest).read_bytes().lower()
    for name, found in spec.files.items():
        if name != manifest and found.encode() not in listed:
            raise ModelError(
                f"{name} of {spec.source} has SHA-256 {found}, which {manifest} does not list. "
                "Take all the model's files from one release."
            )


def _inspect(weights: Path, sha256: str) -> Any:
    def inspect() -> tuple[list[str], bool]:
        from worker.models.graphs import published

        return published.inspect(weights)

    return cache.remembered(sha256, inspect)


def _built_graph(spec: ModelSpec, folder: Path) -> Path:
    head = spec.pooling if isinstance(spec, EmbedderSpec) else "logit"
    key = [spec.files[spec.weights], spec.files[CONFIG], head]
    stem = cache.path_for(key)

    def build() -> dict[str, str]:
        # Imported only on a cold cache: onnx and protobuf would add to every worker's memory.
        from worker.models.graphs.build import build_graphs

        log.info("building_graph", model=spec.source)
        paths = build_graphs(folder / spec.weights, folder / CONFIG, head, stem)
        return {path.name: cache.sha256(path) for path in paths}

    def intact(hashes: dict[str, str]) -> bool:
        paths = {stem.with_name(name): expected for name, expected in hashes.items()}
        return all(path.exists() and cache.sha256(path) == expected for path, expected in paths.items())

    cache.remembered(key, build, intact)
    _check_positions(spec, json.loads((folder / CONFIG).read_bytes()))
    return stem.with_suffix(".gpu.onnx")


def _check_positions(spec: ModelSpec, config: dict[str, Any]) -> None:
    """Refuse a token limit at the start, instead of failing on the first text that reaches it."""
    reserved = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
    most = config["max_position_embeddings"] - reserved
    for field, limit in spec:
        if field.endswith("_tokens") and limit > most:
            raise ModelError(f"{spec.source} reads at most {most} tokens. Lower `{field}` from {limit}.")
