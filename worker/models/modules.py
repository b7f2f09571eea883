"""Read what a sentence-transformers model does after its transformer: its modules.json and its pooling."""

import json
from pathlib import Path
from typing import Any, get_args

from recallq.errors import ModelError
from worker.models.sources import fetch, find
from worker.models.specs import CONFIG, EmbedderSpec, ModelSpec, Step, TokenPooling

_MODULES = "modules.json"
# Older models have a flag for each way to pool.
_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


def read_modules(spec: ModelSpec) -> tuple[TokenPooling, tuple[Step, ...]] | None:
    """The model's pooling and the steps after it, or None if it lists none."""
    path = find(spec, _MODULES)
    if path is None:
        return None
    try:
        modules = [(_kind(module["type"]), module["path"]) for module in _json(path)]
        modules = [(kind, folder) for kind, folder in modules if kind != "Dropout"]
        if [kind for kind, _ in modules] == ["Transformer"]:
            return None
        for place, (kind, _) in enumerate(modules):
            if kind not in [["Transformer"], ["Pooling"], ["Dense", "LayerNorm", "Normalize"]][min(place, 2)]:
                raise ValueError(f"step {place} is {kind}, which cannot be run there")
        _, (_, pooling), *rest = modules
        steps = tuple(Step(kind=kind, folder=folder) for kind, folder in rest)
        return _pooling(spec, _json(fetch(spec, f"{pooling}/{CONFIG}"))), steps
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"Cannot follow {_MODULES} of {spec.source}: {error}. "
            "Export the whole model to ONNX, and name that file as `weights` in the profile."
        ) from error


def _kind(python_class: str) -> Any:
    """A module's class. One from elsewhere keeps its full name, since it may do anything."""
    package, *_, name = python_class.split(".")
    return name if package == "sentence_transformers" else python_class


def _pooling(spec: ModelSpec, config: dict[str, Any]) -> Any:
    flags = [
        key.removeprefix("pooling_mode_")
        for key, on in config.items()
        if key.startswith("pooling_mode_") and on
    ]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flags] or "mean"
    mode = modes if isinstance(modes, str) else " with ".join(modes)
    if mode not in get_args(TokenPooling):
        raise ValueError(f"it pools by {mode}, which cannot be run")
    prefixed = isinstance(spec, EmbedderSpec) and (spec.query_prefix or spec.passage_prefix)
    if prefixed and not config.get("include_prompt", True):
        raise ValueError("it leaves the prefix out of its pooling, which cannot be run")
    return mode


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
