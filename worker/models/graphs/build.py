"""Build a checkpoint's graphs."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from recallq.errors import ModelError
from worker.models.graphs.bert import Bert
from worker.models.graphs.encoder import Encoder
from worker.models.graphs.writer import WeightFile, Writer

_ARCHITECTURES: dict[str, type[Encoder]] = {"bert": Bert, "xlm-roberta": Bert}


def build_graphs(checkpoint: Path, config: Path, head: str, stem: Path) -> list[Path]:
    """Write a graph for a GPU, two for a CPU and one file of weights, with names that start like `stem`.

    `head` is "logit" for a score a text, "cls" for the first token's state, and "mean" for every token's.
    """
    data = stem.with_suffix(".data")
    paths = [data]
    data.unlink(missing_ok=True)  # A running worker may have mapped it, so it must not be written over.
    try:
        with safe_open(checkpoint, "numpy") as tensors, data.open("wb") as file:
            weights, settings = WeightFile(file, data.name), json.loads(config.read_bytes())
            for variant in ("gpu", "fp32", "int8"):
                graph = Writer(weights, int8=variant == "int8")
                encoder = _architecture(settings)(graph, settings, tensors, packed=variant != "gpu")
                paths.append(stem.with_suffix(f".{variant}.onnx"))
                paths[-1].write_bytes(graph.model(_output(encoder, head)).SerializeToString())
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"Cannot build a graph from {checkpoint}: {error}. "
            "Export the model to ONNX, and name that file as `weights` in the profile."
        ) from error
    return paths


def _architecture(config: dict[str, Any]) -> type[Encoder]:
    if (kind := config["model_type"]) not in _ARCHITECTURES:
        raise ValueError(f"only {', '.join(_ARCHITECTURES)} are built, not {kind}")
    return _ARCHITECTURES[kind]


def _output(encoder: Encoder, head: str) -> str:
    if head == "graph":
        raise ValueError('a checkpoint has no pooling of its own, so `pooling` cannot be "graph"')
    if head == "logit":
        return encoder.logit()
    if head == "cls":
        return encoder.graph.unsqueeze(encoder.first_states(), 1)
    return encoder.by_text(encoder.states())
