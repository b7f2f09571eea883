"""Write graphs, and one file of their weights, under names that start like a given `stem`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from recallq.errors import ModelError
from worker.models.graphs.bert import Bert, DistilBert
from worker.models.graphs.encoder import Encoder
from worker.models.graphs.modernbert import ModernBert
from worker.models.graphs.steps import add_steps
from worker.models.graphs.writer import WeightFile, Writer
from worker.models.specs import Output, Step

_ARCHITECTURES: dict[str, type[Encoder]] = {
    "bert": Bert,
    "roberta": Bert,
    "xlm-roberta": Bert,
    "distilbert": DistilBert,
    "modernbert": ModernBert,
}


def build_encoder(checkpoint: Path, config: Path, output: Output, stem: Path) -> None:
    """A checkpoint's graphs: one for a GPU, and for a CPU one in fp32 and one in int8."""
    with _building(checkpoint, stem) as weights, safe_open(checkpoint, "numpy") as tensors:
        settings = json.loads(config.read_bytes())
        for variant in ("gpu", "fp32", "int8"):
            graph = Writer(weights, int8=variant == "int8")
            encoder = _architecture(settings)(graph, settings, tensors, packed=variant != "gpu")
            graph.save(_read(encoder, output), stem.with_suffix(f".{variant}.onnx"))


def build_steps(folder: Path, steps: Sequence[Step], stem: Path) -> None:
    with _building(folder, stem) as weights:
        graph = Writer(weights, int8=False)
        graph.save(add_steps(graph, "pooled", folder, steps), stem.with_suffix(".onnx"))


@contextmanager
def _building(source: Path, stem: Path) -> Iterator[WeightFile]:
    data = stem.with_suffix(".data")
    data.unlink(missing_ok=True)  # A running worker may have mapped it, so it must not be written over.
    try:
        with data.open("wb") as file:
            yield WeightFile(file, data.name)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        data.unlink()
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ModelError(
            f"Cannot build a graph from {source}: {cause}. "
            "Export the whole model to ONNX, and name that file as `weights` in the profile."
        ) from error


def _architecture(config: dict[str, Any]) -> type[Encoder]:
    if (kind := config["model_type"]) not in _ARCHITECTURES:
        raise ValueError(f"only {', '.join(_ARCHITECTURES)} are built, not {kind}")
    return _ARCHITECTURES[kind]


def _read(encoder: Encoder, output: Output) -> str:
    if output == "logit":
        return encoder.logit()
    if output == "first_token":
        return encoder.graph.unsqueeze(encoder.first_states(), 1)
    return encoder.by_text(encoder.states())
