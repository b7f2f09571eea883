"""The steps that a sentence-transformers model applies to its pooled vector, as a graph of their own."""

import json
from collections.abc import Sequence
from pathlib import Path

from safetensors.numpy import load_file

from worker.models.graphs.writer import Writer
from worker.models.specs import Step

_ACTIVATIONS = {"Identity": "Identity", "Tanh": "Tanh", "GELU": "Gelu", "ReLU": "Relu", "Sigmoid": "Sigmoid"}
_POOLED = "sentence_embedding"


def add_steps(graph: Writer, x: str, folder: Path, steps: Sequence[Step]) -> str:
    for step in steps:
        if step.kind == "Normalize":
            x = graph.op("LpNormalization", x)
            continue
        config_path, weights_path = (folder / name for name in step.files)
        config, tensors = json.loads(config_path.read_bytes()), load_file(weights_path)
        if step.kind == "LayerNorm":
            scale, shift = (graph.weight(tensors[f"norm.{part}"]) for part in ("weight", "bias"))
            x = graph.op("LayerNormalization", x, scale, shift)
            continue
        activation = config.get("activation_function", "torch.nn.Tanh")
        name = activation.rpartition(".")[2]
        if not activation.startswith("torch.") or name not in _ACTIVATIONS:
            raise ValueError(f"{step.folder} has the activation {activation}, which cannot be run")
        # Only the last step may put its result elsewhere, as a reranker's does.
        written = _POOLED if step is steps[-1] else config.get("module_output_name") or _POOLED
        if config.get("use_residual") or {written, config.get("module_input_name", _POOLED)} != {_POOLED}:
            raise ValueError(f"{step.folder} is not a plain layer on the pooled vector")
        x = graph.op(_ACTIVATIONS[name], graph.dense(x, tensors["linear.weight"], tensors.get("linear.bias")))
    return x
