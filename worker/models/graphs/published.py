"""Look inside a published graph."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from recallq.errors import ModelError


def inspect(path: Path) -> tuple[list[str], bool, dict[str, int | None]]:
    """The files that hold a graph's external weights, whether it quantizes, and its outputs' ranks."""
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except DecodeError as error:
        raise _no_graph(path) from error
    if not graph.output:  # An empty file is a valid message.
        raise _no_graph(path)
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    external = sorted({entry.value for entry in entries if entry.key == "location"})
    ranks = {output.name: len(output.type.tensor_type.shape.dim) or None for output in graph.output}
    return external, any("Quantize" in node.op_type for node in graph.node), ranks


def _no_graph(path: Path) -> ModelError:
    return ModelError(f"{path} is not an ONNX graph. Download or export it again.")
