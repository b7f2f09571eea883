"""Turn a spec into verified files on this disk: download, check hashes, and build the graph if need be."""

import hashlib
import json
import re
import time
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, Generic, NamedTuple, TypeVar

import structlog
from filelock import FileLock
from platformdirs import user_cache_path

from recallq.errors import ModelError
from worker.models.specs import CONFIG, TOKENIZER, EmbedderSpec, ModelSpec, RerankerSpec

S = TypeVar("S", bound=ModelSpec)

# Part of every cache key. Raise it with any change to what graph.py writes or reports.
BUILDER_VERSION = 3

log = structlog.get_logger()


class ModelFiles(NamedTuple, Generic[S]):
    spec: S
    tokenizer: Path
    graph: Path
    quantized: bool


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
            f"{_cache()} (set by XDG_CACHE_HOME) is writable and has room."
        ) from error


def _prepare(spec: S) -> ModelFiles[S]:
    weights = _fetch(spec, spec.weights)
    folder = weights.parents[len(PurePosixPath(spec.weights).parts) - 1]
    if not spec.is_folder:
        # The Hub's cache names a snapshot for its commit, so every other file comes from the same one.
        spec = spec.model_copy(update={"commit": folder.name})
    hashes = {name: _verify(spec, name) for name in spec.hashes}
    int8 = isinstance(spec, RerankerSpec) and spec.int8
    external, quantized = ([], int8) if spec.is_checkpoint else _inspect(weights, hashes[spec.weights])
    for location in external:
        name = str(PurePosixPath(spec.weights).parent / location)
        hashes[name] = _verify(spec, name)
    spec = spec.model_copy(update={"files": hashes})
    if isinstance(spec, RerankerSpec) and spec.manifest:
        _check_manifest(spec, spec.manifest)
    graph = _built_graph(spec, folder, int8) if spec.is_checkpoint else weights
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
    found = _sha256(path)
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


def _sha256(path: Path) -> str:
    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    # Any write moves ctime, and no program can move it back. But it is coarse: a file written just now
    # could be written again within the same tick, so only a settled file's hash is remembered.
    stat = path.stat()
    if time.time() - stat.st_ctime < 2:
        return read()
    return str(_remembered([str(path), stat.st_ino, stat.st_size, stat.st_ctime_ns], read))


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
        from worker.models import graph

        return graph.inspect(weights)

    return _remembered(sha256, inspect)


def _built_graph(spec: ModelSpec, folder: Path, int8: bool) -> Path:
    head = spec.pooling if isinstance(spec, EmbedderSpec) else "logit"

    def build(target: Path) -> None:
        # Imported only on a cold cache: onnx and protobuf would add to every worker's memory.
        from worker.models import graph

        log.info("building_graph", model=spec.source)
        graph.build(folder / spec.weights, folder / CONFIG, head, target, int8=int8)

    graph = _once([spec.files[spec.weights], spec.files[CONFIG], head, int8], ".onnx", build)
    _check_built_weights(graph.with_suffix(".data"))
    _check_positions(spec, json.loads((folder / CONFIG).read_bytes()))
    return graph


def _check_built_weights(path: Path) -> None:
    found = _sha256(path)
    expected = _remembered(path.name, lambda: found)
    if found != expected:
        raise ModelError(
            f"{path} is altered or cut short: expected SHA-256 {expected}, found {found}. "
            "Delete that folder, and the graph will be built again."
        )


def _check_positions(spec: ModelSpec, config: dict[str, Any]) -> None:
    """Refuse a token limit at the start, instead of failing on the first text that reaches it."""
    reserved = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
    most = config["max_position_embeddings"] - reserved
    for field, limit in spec:
        if field.endswith("_tokens") and limit > most:
            raise ModelError(f"{spec.source} reads at most {most} tokens. Lower `{field}` from {limit}.")


def _remembered(key: object, compute: Callable[[], object]) -> Any:
    return json.loads(_once(key, ".json", lambda path: path.write_text(json.dumps(compute()))).read_text())


def _once(key: object, suffix: str, write: Callable[[Path], object]) -> Path:
    """A file in the cache, written by the first process that wants it. It appears whole or not at all."""
    name = hashlib.sha256(json.dumps([BUILDER_VERSION, key]).encode()).hexdigest()[:24]
    path = _cache() / f"{name}{suffix}"
    if not path.exists():
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                draft = path.with_suffix(".draft")
                write(draft)
                draft.replace(path)
    return path


def _cache() -> Path:
    return user_cache_path("recallq") / "models"
