"""Build an ONNX graph from a BERT or XLM-R checkpoint, without PyTorch; and look inside a published one."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import SafetensorError, safe_open

from recallq.errors import ModelError

Array = NDArray[Any]

_PAGE = 4096


def inspect(path: Path) -> tuple[list[str], bool]:
    """The files that hold a graph's external weights, and whether it quantizes its activations."""
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except DecodeError as error:
        raise ModelError(f"{path} is not an ONNX graph. Download or export it again.") from error
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    external = sorted({entry.value for entry in entries if entry.key == "location"})
    return external, any("Quantize" in node.op_type for node in graph.node)


def build(checkpoint: Path, config: Path, head: str, target: Path, *, int8: bool = False) -> None:
    """Write a graph to `target` and its weights beside it. `head` is "mean", "cls" or "logit"."""
    try:
        with safe_open(checkpoint, "numpy") as tensors, target.with_suffix(".data").open("wb") as data:
            model = _Encoder(json.loads(config.read_bytes()), tensors, data, int8).model(head)
            data.flush()
            os.fsync(data.fileno())
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"Cannot build a graph from {checkpoint}: {error}. "
            "Export the model to ONNX, and name that file as `weights` in the profile."
        ) from error
    target.write_bytes(model.SerializeToString())


class _Graph:
    """Collects nodes, and streams weights to a file that ONNX Runtime maps instead of copying."""

    def __init__(self, data: BinaryIO, int8: bool) -> None:
        self.data, self.int8 = data, int8
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value: object) -> str:
        self.weights.append(numpy_helper.from_array(np.array(value, np.int64), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, array: Array, dtype: str = "<f4") -> str:
        return self.stream(array.shape, [array], dtype)

    def dense(self, x: str, matrix: Array, bias: Array | None = None) -> str:
        added = [] if bias is None else [self.weight(bias)]
        if not self.int8:
            return self.op("Gemm" if added else "MatMul", x, self.weight(matrix.T), *added)
        # Seven bits, because without VNNI the sums of eight-bit products overflow.
        scales = np.abs(matrix).max(1).clip(1e-12) / 63
        steps, no_offset = self.weight(np.round(matrix.T / scales), "int8"), ""
        inputs = x, steps, self.weight(scales), no_offset, *added
        return self.op("DynamicQuantizeMatMul", *inputs, domain="com.microsoft")

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape))

    def transpose(self, x: str, *order: int) -> str:
        return self.op("Transpose", x, perm=order)

    def stream(self, shape: Iterable[int], blocks: Iterable[Array], dtype: str = "<f4") -> str:
        offset = self.data.seek(-self.data.tell() % _PAGE, os.SEEK_CUR)
        length = sum(self.data.write(block.astype(dtype).tobytes()) for block in blocks)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        tensor = TensorProto(name=f"w{len(self.weights)}", data_type=kind, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": Path(self.data.name).name, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return tensor.name


class _Encoder(_Graph):
    """The transformer, with hidden states as one matrix of (tokens x batch) rows.

    Tokens come before the batch because ONNX Runtime then reads each head in place, with no transposed copy.
    States stay two-dimensional because it would otherwise fuse in SkipLayerNormalization, which on a CPU
    takes nine times as long as the LayerNormalization it replaces.
    """

    def __init__(self, config: dict[str, Any], tensors: Any, data: BinaryIO, int8: bool) -> None:
        super().__init__(data, int8)
        kind = config["model_type"], config["hidden_act"], config.get("position_embedding_type", "absolute")
        if kind not in {("bert", "gelu", "absolute"), ("xlm-roberta", "gelu", "absolute")}:
            raise ValueError(f"only BERT and XLM-R with GELU and absolute positions are built, not {kind}")
        self.config = config
        self.is_bert = config["model_type"] == "bert"
        self.width: int = config["hidden_size"]
        self.heads: int = config["num_attention_heads"]
        self.head_width = self.width // self.heads
        self.tensors = tensors
        stored = tensors.keys()
        self.names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in stored}

        self.ids = self.op("Transpose", "input_ids")
        grid = self.op("Shape", self.ids)
        self.by_token = self.op("Concat", grid, self.constant([self.width]), axis=0)
        self.by_head = self.op("Concat", grid, self.constant([self.heads, self.head_width]), axis=0)
        # Minus infinity for padding and zero for the rest, to add to attention scores.
        padding = self.op("Log", self.op("Cast", "attention_mask", to=TensorProto.FLOAT))
        self.padding = self.op("Unsqueeze", padding, self.constant([1, 2]))

    def model(self, head: str) -> onnx.ModelProto:
        if head == "graph":
            raise ValueError('a checkpoint has no pooling of its own, so `pooling` must be "mean" or "cls"')
        *layers, last = (f"encoder.layer.{n}" for n in range(self.config["num_hidden_layers"]))
        x = self.embeddings()
        for name in layers:
            x = self.layer(name, x)
        if head == "mean":
            x = self.transpose(self.op("Reshape", self.layer(last, x), self.by_token), 1, 0, 2)
        else:
            x = self.first_token_layer(last, x)
            x = self.logit(x) if head == "logit" else self.reshape(x, -1, 1, self.width)
        self.nodes.append(helper.make_node("Identity", [x], ["output"]))
        names = ["input_ids", "attention_mask"] + ["token_type_ids"] * self.is_bert
        inputs = [helper.make_tensor_value_info(n, TensorProto.INT64, ["batch", "tokens"]) for n in names]
        output = helper.make_tensor_value_info("output", TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, head, inputs, [output], self.weights)
        opsets = [helper.make_opsetid("", 20)] + [helper.make_opsetid("com.microsoft", 1)] * self.int8
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def embeddings(self) -> str:
        # The table is most of a multilingual model, so it is copied a block at a time.
        table = self.tensors.get_slice(self.names["embeddings.word_embeddings.weight"])
        rows = table.get_shape()[0]
        words = self.stream(table.get_shape(), (table[n : min(n + 4096, rows)] for n in range(0, rows, 4096)))
        positions = self.tensor("embeddings.position_embeddings.weight")[:, None]
        types = self.tensor("embeddings.token_type_embeddings.weight")
        x = self.op("Gather", words, self.ids)
        if self.is_bert:
            x = self.op(
                "Add", x, self.op("Gather", self.weight(types), self.op("Transpose", "token_type_ids"))
            )
        else:
            positions = positions[self.config["pad_token_id"] + 1 :] + types[0]
        count = self.op("Shape", self.ids, end=1)
        x = self.op("Add", x, self.op("Slice", self.weight(positions), self.constant([0]), count))
        return self.normalise("embeddings", self.reshape(x, -1, self.width))

    def layer(self, name: str, x: str) -> str:
        def heads(states: str, *order: int) -> str:
            return self.transpose(self.op("Reshape", states, self.by_head), *order)

        keys, values = (self.dense(x, matrix) for matrix in self.keys_and_values(name))
        scores = self.op("MatMul", heads(self.queries(name, x), 1, 2, 0, 3), heads(keys, 1, 2, 3, 0))
        mixed = self.op("MatMul", self.attention(scores), heads(values, 1, 2, 0, 3))
        return self.finish_layer(name, x, self.transpose(mixed, 2, 0, 1, 3))

    def first_token_layer(self, name: str, x: str) -> str:
        """The last layer, when only its first token is read. No other token goes through a weight matrix:
        the query is carried back through the keys' matrix, and the values' matrix is applied after mixing.
        """
        keys, values = (m.reshape(self.heads, self.head_width, -1) for m in self.keys_and_values(name))
        tokens = self.op("Reshape", x, self.by_token)
        first = self.op("Gather", tokens, self.constant(0))
        tokens = self.op("Unsqueeze", self.transpose(tokens, 1, 0, 2), self.constant([1]))
        query = self.reshape(self.queries(name, first), -1, self.heads, 1, self.head_width)
        query = self.reshape(self.op("MatMul", query, self.weight(keys)), -1, 1, self.heads, self.width)
        scores = self.op("MatMul", query, self.transpose(tokens, 0, 1, 3, 2))
        mixed = self.reshape(self.op("MatMul", self.attention(scores), tokens), -1, self.heads, 1, self.width)
        return self.finish_layer(name, first, self.op("MatMul", mixed, self.weight(values.swapaxes(1, 2))))

    def queries(self, name: str, x: str) -> str:
        matrix, bias = self.parameters(f"{name}.attention.self.query")
        return self.dense(x, matrix * self.head_width**-0.5, bias * self.head_width**-0.5)

    def keys_and_values(self, name: str) -> list[Array]:
        """Their matrices alone: softmax cancels the keys' bias, and `finish_layer` adds the values'."""
        return [self.tensor(f"{name}.attention.self.{part}.weight") for part in ("key", "value")]

    def attention(self, scores: str) -> str:
        return self.op("Softmax", self.op("Add", scores, self.padding))

    def finish_layer(self, name: str, x: str, mixed: str) -> str:
        matrix, bias = self.parameters(f"{name}.attention.output.dense")
        # Not `@`: BLAS rounds differently from one processor to the next, and starts threads.
        bias = bias + (matrix * self.tensor(f"{name}.attention.self.value.bias")).sum(1)
        mixed = self.dense(self.reshape(mixed, -1, self.width), matrix, bias)
        x = self.normalise(f"{name}.attention.output", self.op("Add", mixed, x))
        wide = self.op("Gelu", self.dense(x, *self.parameters(f"{name}.intermediate.dense")))
        narrow = self.dense(wide, *self.parameters(f"{name}.output.dense"))
        return self.normalise(f"{name}.output", self.op("Add", narrow, x))

    def logit(self, x: str) -> str:
        names = (
            ("pooler.dense", "classifier") if self.is_bert else ("classifier.dense", "classifier.out_proj")
        )
        inner, outer = map(self.parameters, names)
        return self.dense(self.op("Tanh", self.dense(x, *inner)), *outer)

    def normalise(self, name: str, x: str) -> str:
        scale, shift = map(self.weight, self.parameters(f"{name}.LayerNorm"))
        return self.op("LayerNormalization", x, scale, shift, epsilon=self.config["layer_norm_eps"])

    def parameters(self, name: str) -> tuple[Array, Array]:
        return self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")

    def tensor(self, name: str) -> Array:
        return np.asarray(self.tensors.get_tensor(self.names[name]), np.float32)
