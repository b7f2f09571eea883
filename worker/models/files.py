"""Turn a spec into files that are ready to load: find out what the model consists of, and build its graphs.

`graphs` is imported only on a cold cache, since onnx and protobuf would add to every worker's memory.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Generic, NamedTuple, TypeVar

import structlog

from recallq.errors import ModelError
from worker.models import cache
from worker.models.modules import read_modules
from worker.models.sources import check_manifest, fetch, verify
from worker.models.specs import (
    CONFIG,
    TOKEN_OUTPUTS,
    TOKENIZER,
    EmbedderSpec,
    ModelSpec,
    Output,
    RerankerSpec,
    Step,
)

S = TypeVar("S", EmbedderSpec, RerankerSpec)

_OUTPUTS: dict[str, Output] = {"graph": "logit", "cls": "first_token"}

log = structlog.get_logger()


@dataclass(frozen=True)
class ModelFiles(Generic[S]):
    spec: S
    tokenizer: Path
    graph: Path  # the published one, or the one that was built for a GPU
    steps: Path | None  # the graph of the steps after pooling
    quantized: bool  # whether a published graph scales its activations by the extremes of a whole pass

    def built(self, variant: str) -> Path:
        """Another of a checkpoint's graphs: "int8" or "fp32", both for a CPU."""
        return self.graph.with_suffix("").with_suffix(f".{variant}.onnx")


class _Published(NamedTuple):
    """What a published graph says of itself."""

    external: list[str]
    quantized: bool
    ranks: dict[str, int | None]  # each output's number of dimensions, where it is declared


def resolve(spec: S) -> S:
    """Get a model ready to load, and say exactly what it is: its commit, pooling, steps and files' hashes."""
    with _explained(spec):
        spec, _ = _locate(spec)
        spec = _pin(spec.model_copy(update=_own_pooling(spec)))
        # A file that is pinned but never read has been checked by now, and is no part of what is computed.
        read = [*spec.needed_files, *_external_files(spec)]
        spec = spec.model_copy(update={"files": {name: spec.files[name] for name in read}})
    return prepare(spec).spec


def prepare(spec: S) -> ModelFiles[S]:
    """The paths to load. On a warm cache it needs no network and reads no weights.

    A spec that has all its hashes is followed to the letter, whatever else its model lists: Redis may hold
    vectors that were made that way.
    """
    if not all(spec.hashes.values()):
        return prepare(resolve(spec))
    with _explained(spec):
        spec, folder = _locate(spec)
        spec = _pin(spec)
        steps = _built_steps(spec, spec.steps, folder) if spec.steps else None
        if spec.is_checkpoint:
            return ModelFiles(spec, folder / TOKENIZER, _built_encoder(spec, folder), steps, quantized=False)
        return ModelFiles(spec, folder / TOKENIZER, folder / spec.weights, steps, _inspect(spec).quantized)


@contextmanager
def _explained(spec: ModelSpec) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"Cannot prepare {spec.source}: {error}. Check that its files are readable, and that "
            f"{cache.folder()} (set by XDG_CACHE_HOME) is writable and has room."
        ) from error


def _locate(spec: S) -> tuple[S, Path]:
    """The spec with its commit, and the folder of its files."""
    folder = fetch(spec, spec.weights).parents[len(PurePosixPath(spec.weights).parts) - 1]
    # The Hub's cache names a snapshot for its commit, so every other file comes from the same one.
    return spec if spec.is_folder else spec.model_copy(update={"commit": folder.name}), folder


def _pin(spec: S) -> S:
    names = dict.fromkeys([*spec.hashes, *_external_files(spec)])
    spec = spec.model_copy(update={"files": {name: verify(spec, name) for name in names}})
    if isinstance(spec, RerankerSpec) and spec.manifest:
        check_manifest(spec, spec.manifest)
    return spec


def _own_pooling(spec: S) -> dict[str, Any]:
    """The pooling and steps that the model's own files ask for."""
    if _pools_itself(spec):
        return {"pooling": "graph", "steps": ()}
    if not (modules := read_modules(spec)):
        return {}
    pooling, steps = modules
    while isinstance(spec, EmbedderSpec) and steps and steps[-1].kind == "Normalize":
        steps = steps[:-1]  # Every vector is normalised.
    return {"pooling": pooling, "steps": steps}


def _pools_itself(spec: S) -> bool:
    if spec.is_checkpoint:
        if isinstance(spec, EmbedderSpec):
            return False
        return any(
            name.endswith("ForSequenceClassification") for name in _config(spec).get("architectures") or []
        )
    ranks = _inspect(spec).ranks
    if pooled := [rank for name, rank in ranks.items() if name in spec.POOLED_OUTPUTS]:
        return pooled[0] != 3
    name, rank = next(iter(ranks.items()))
    return rank < 3 if rank else spec.pooling == "graph" and name not in TOKEN_OUTPUTS


def _config(spec: ModelSpec) -> dict[str, Any]:
    path = fetch(spec, CONFIG)
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ModelError(f"{path} is not a model's configuration: {error}. Restore it.") from error


def _external_files(spec: ModelSpec) -> list[str]:
    locations = [] if spec.is_checkpoint else _inspect(spec).external
    return [str(PurePosixPath(spec.weights).parent / location) for location in locations]


def _inspect(spec: ModelSpec) -> _Published:
    def inspect() -> object:
        from worker.models.graphs import published

        return published.inspect(fetch(spec, spec.weights))

    return _Published(*cache.remembered(verify(spec, spec.weights), inspect))


def _built_encoder(spec: S, folder: Path) -> Path:
    if isinstance(spec, EmbedderSpec) and spec.pooling == "graph":
        raise ModelError(
            f'{spec.source} is a checkpoint and pools nothing. Set `pooling` to "mean" or "cls".'
        )
    output = _OUTPUTS.get(spec.pooling, "tokens")

    def build(stem: Path) -> None:
        from worker.models.graphs.build import build_encoder

        log.info("building_graph", model=spec.source)
        build_encoder(folder / spec.weights, folder / CONFIG, output, stem)

    stem = cache.files([spec.files[spec.weights], spec.files[CONFIG], output], build)
    _check_positions(spec, _config(spec))
    return stem.with_suffix(".gpu.onnx")


def _built_steps(spec: ModelSpec, steps: tuple[Step, ...], folder: Path) -> Path:
    def build(stem: Path) -> None:
        from worker.models.graphs.build import build_steps

        build_steps(folder, steps, stem)

    key = [[step.kind, *(spec.files[name] for name in step.files)] for step in steps]
    return cache.files(key, build).with_suffix(".onnx")


def _check_positions(spec: ModelSpec, config: dict[str, Any]) -> None:
    """Refuse a token limit at the start, instead of failing on the first text that reaches it."""
    reserved = config["pad_token_id"] + 1 if config["model_type"].endswith("roberta") else 0
    most = config["max_position_embeddings"] - reserved
    for field, limit in spec:
        if field.endswith("_tokens") and limit > most:
            raise ModelError(f"{spec.source} reads at most {most} tokens. Lower `{field}` from {limit}.")
