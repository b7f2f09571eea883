"""Look inside a published graph."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from recallq.errors import ModelError


def inspect(path: Path) -> tuple[list[str], bool]:
    """The files that hold a graph's external weights, and whether it quantizes its activations."""
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except DecodeError as error:
        raise ModelError(f"{path} is not an ONNX graph. Download or export it again.") from error
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    external = sorted({entry.value for entry in entries if entry.key == "location"})
    return external, any("Quantize" in node.op_type for node in graph.node)
