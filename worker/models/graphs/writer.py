"""Write a graph's nodes and weights, with its matrix products in fp32 or in int8."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]

_PAGE = 4096
_TOKENS = TensorProto.INT64, ["batch", "tokens"]
_INPUTS = {
    "input_ids": _TOKENS,
    "attention_mask": _TOKENS,
    "token_type_ids": _TOKENS,
    "pooled": (TensorProto.FLOAT, ["batch", "width"]),
}


class WeightFile:
    """The weights of several graphs, each stored once, in a file that ONNX Runtime maps."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._stored: dict[str, TensorProto] = {}

    def add(self, array: Array) -> TensorProto:
        array = np.ascontiguousarray(array)
        name = f"{hashlib.sha256(array.data).hexdigest()[:16]}_{'x'.join(map(str, array.shape))}"
        return self.add_blocks(name, array.shape, array.dtype, [array])

    def add_blocks(self, name: str, shape: Sequence[int], dtype: Any, blocks: Iterable[Array]) -> TensorProto:
        if name not in self._stored:
            offset = self._file.seek(-self._file.tell() % _PAGE, os.SEEK_CUR)
            length = sum(self._file.write(block.astype(dtype).tobytes()) for block in blocks)
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            tensor = TensorProto(name=name, data_type=kind, dims=shape, data_location=TensorProto.EXTERNAL)
            for key, value in {"location": self._name, "offset": offset, "length": length}.items():
                tensor.external_data.add(key=key, value=str(value))
            self._stored[name] = tensor
        return self._stored[name]


class Writer:
    """Collects one graph. A value in it is known by its name, which each method returns."""

    def __init__(self, file: WeightFile, *, int8: bool) -> None:
        self._file, self._int8 = file, int8
        self._nodes: dict[str, onnx.NodeProto] = {}
        self._weights: dict[str, TensorProto] = {}

    def save(self, output: str, path: Path) -> None:
        """Write the graph, with those of the usual inputs that it reads."""
        nodes = [*self._nodes.values(), helper.make_node("Identity", [output], ["output"])]
        read = {name for node in nodes for name in node.input}
        inputs = [
            helper.make_tensor_value_info(name, *kind) for name, kind in _INPUTS.items() if name in read
        ]
        outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)]
        graph = helper.make_graph(nodes, "encoder", inputs, outputs, list(self._weights.values()))
        opsets = [helper.make_opsetid("", 20)]
        path.write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """A node's output. Asking twice for the same node adds it once."""
        key, name = repr((kind, inputs, attributes)), f"{kind}_{len(self._nodes)}"
        node = self._nodes.setdefault(key, helper.make_node(kind, inputs, [name], name, **attributes))
        return str(node.name)

    def constant(self, value: object, dtype: Any = np.int64) -> str:
        array = np.array(value, dtype)
        return self._use(numpy_helper.from_array(array, f"{array.dtype}_{value}"))

    def weight(self, array: Array, dtype: Any = np.float32) -> str:
        return self._use(self._file.add(array.astype(dtype)))

    def table(self, name: str, shape: Sequence[int], blocks: Iterable[Array]) -> str:
        """A weight that is too large to be held whole."""
        return self._use(self._file.add_blocks(name, shape, np.float32, blocks))

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape))

    def transpose(self, x: str, *order: int) -> str:
        return self.op("Transpose", x, perm=order)

    def unsqueeze(self, x: str, *axes: int) -> str:
        return self.op("Unsqueeze", x, self.constant(axes))

    def dense(self, x: str, matrix: Array, bias: Array | None = None, *, least: float | None = None) -> str:
        """`x @ matrix.T + bias`, in the graph's precision. `least` is a bound below all of `x`, if known."""
        if not self._int8:
            return self.exact_dense(x, matrix, bias)
        steps, scales = quantize_weights(matrix)
        levels, row_scales = self._quantize_rows(x, least)
        sums = self.op("MatMulInteger", levels, self.weight(steps.T, np.int8), self.constant(128, np.uint8))
        return self._scale_columns(self.op("DequantizeLinear", sums, row_scales, axis=0), scales, bias)

    def exact_dense(self, x: str, matrix: Array, bias: Array | None = None) -> str:
        if bias is None:
            return self.op("MatMul", x, self.weight(matrix.T))
        return self.op("Gemm", x, self.weight(matrix.T), self.weight(bias))

    def _quantize_rows(self, x: str, least: float | None) -> tuple[str, str]:
        """Bytes around 128, and a scale for each row: so no token's rounding depends on another token."""
        sizes = self.op("Abs", x) if least is None else x
        largest = self.op("ReduceMax", sizes, self.constant([1]), keepdims=0)
        if least is not None:
            largest = self.op("Max", largest, self.constant(-least, np.float32))
        scales = self.op("Mul", largest, self.constant(1 / 127, np.float32))
        middle = self.op("Expand", self.constant(128, np.uint8), self.op("Shape", scales))
        return self.op("QuantizeLinear", x, scales, middle, axis=0), scales

    def _scale_columns(self, x: str, scales: Array, bias: Array | None) -> str:
        """`x * scales + bias` in one sweep, as batch normalisation does at mean 0 and variance 1."""
        zeros, ones = np.zeros_like(scales), np.ones_like(scales)
        weights = map(self.weight, (scales, zeros if bias is None else bias, zeros, ones))
        return self.op("BatchNormalization", x, *weights, epsilon=0.0)

    def _use(self, tensor: TensorProto) -> str:
        return str(self._weights.setdefault(tensor.name, tensor).name)


def quantize_weights(matrix: Array) -> tuple[Array, Array]:
    """Whole steps, and a scale for each output.

    An x86 processor without VNNI adds the products of two neighbouring weights in 16 bits. With bytes of up
    to 255, that is exact while the two weights add up to at most 128, so the scale is chosen to ensure it.
    """
    neighbours = np.add.reduceat(matrix, range(0, matrix.shape[1], 2), axis=1)
    scales = np.maximum(np.abs(matrix).max(1), np.abs(neighbours).max(1)).clip(1e-12) / 127
    return np.round(matrix / scales[:, None]), scales
