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

_FUSED = "com.microsoft"
_PAGE = 4096


def inspect(path: Path) -> tuple[list[str], bool]:
    """The files that hold a graph's external weights, and whether it quantizes its activations."""
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except DecodeError as error:
        raise ModelError(f"{path} is not an ONNX graph. Download or export it again.") from error
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    external = sorted({entry.value for entry in entries if entry.key == "location"})
    return external, any("DynamicQuantize" in node.op_type for node in graph.node)


def build(checkpoint: Path, config: Path, head: str, target: Path) -> None:
    """Write a graph to `target` and its weights beside it. `head` is "mean", "cls" or "logit"."""
    try:
        with safe_open(checkpoint, "numpy") as tensors, target.with_suffix(".data").open("wb") as data:
            model = _Encoder(json.loads(config.read_bytes()), tensors, data).model(head)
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

    def __init__(self, data: BinaryIO) -> None:
        self.data = data
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value: object, dtype: type = np.int64) -> str:
        self.weights.append(numpy_helper.from_array(np.array(value, dtype), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, array: NDArray[Any]) -> str:
        return self.stream(array.shape, [array])

    def stream(self, shape: Iterable[int], blocks: Iterable[NDArray[Any]]) -> str:
        offset = self.data.seek(-self.data.tell() % _PAGE, os.SEEK_CUR)
        length = sum(self.data.write(block.astype("<f4").tobytes()) for block in blocks)
        tensor = TensorProto(name=f"w{len(self.weights)}", data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": Path(self.data.name).name, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return tensor.name


class _Encoder(_Graph):
    def __init__(self, config: dict[str, Any], tensors: Any, data: BinaryIO) -> None:
        super().__init__(data)
        shape = config["model_type"], config["hidden_act"], config.get("position_embedding_type", "absolute")
        if shape not in {("bert", "gelu", "absolute"), ("xlm-roberta", "gelu", "absolute")}:
            raise ValueError(f"only BERT and XLM-R with GELU and absolute positions are built, not {shape}")
        self.config = config
        self.is_bert = config["model_type"] == "bert"
        self.tensors = tensors
        self.names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in tensors.keys()}  # noqa: SIM118

    def model(self, head: str) -> onnx.ModelProto:
        if head == "graph":
            raise ValueError('a checkpoint has no pooling of its own, so `pooling` must be "mean" or "cls"')
        lengths = self.op("ReduceSum", "attention_mask", self.constant([1]), keepdims=0)
        lengths = self.op("Cast", lengths, to=TensorProto.INT32)
        x = self.embeddings()
        layers = self.config["num_hidden_layers"]
        for n in range(layers):
            x = self.layer(f"encoder.layer.{n}", x, lengths, first_only=head != "mean" and n == layers - 1)
        self.nodes.append(helper.make_node("Identity", [self.logit(x) if head == "logit" else x], ["output"]))
        names = ["input_ids", "attention_mask"] + ["token_type_ids"] * self.is_bert
        inputs = [helper.make_tensor_value_info(n, TensorProto.INT64, ["batch", "tokens"]) for n in names]
        output = helper.make_tensor_value_info("output", TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, head, inputs, [output], self.weights)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def tensor(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self.tensors.get_tensor(self.names[name]), np.float32)

    def embeddings(self) -> str:
        table = self.tensors.get_slice(self.names["embeddings.word_embeddings.weight"])
        rows = table.get_shape()[0]
        words = self.stream(table.get_shape(), (table[n : min(n + 4096, rows)] for n in range(0, rows, 4096)))
        positions = self.tensor("embeddings.position_embeddings.weight")
        types = self.tensor("embeddings.token_type_embeddings.weight")
        x = self.op("Gather", words, "input_ids")
        if self.is_bert:
            x = self.op("Add", x, self.op("Gather", self.weight(types), "token_type_ids"))
        else:
            positions = positions[self.config["pad_token_id"] + 1 :] + types[0]
        count = self.op("Shape", "input_ids", start=1)
        x = self.op("Add", x, self.op("Slice", self.weight(positions), self.constant([0]), count))
        scale, shift = (self.weight(self.tensor(f"embeddings.LayerNorm.{p}")) for p in ("weight", "bias"))
        return self.op("LayerNormalization", x, scale, shift, epsilon=self.config["layer_norm_eps"])

    def layer(self, name: str, x: str, lengths: str, *, first_only: bool) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        bias = self.weight(np.concatenate([self.tensor(f"{part}.bias") for part in parts]))
        keys, values = self.project(parts[1], x), self.project(parts[2], x)
        if first_only:
            x = self.op("Gather", x, self.constant([0]), axis=1)
        heads = self.config["num_attention_heads"]
        mixed = self.op(
            "MultiHeadAttention",
            self.project(parts[0], x),
            keys,
            values,
            bias,
            lengths,
            num_heads=heads,
            domain=_FUSED,
        )
        x = self.add_and_norm(f"{name}.attention.output", mixed, x)
        inner = f"{name}.intermediate.dense"
        wide = self.op(
            "BiasGelu", self.project(inner, x), self.weight(self.tensor(f"{inner}.bias")), domain=_FUSED
        )
        return self.add_and_norm(f"{name}.output", wide, x)

    def project(self, name: str, x: str) -> str:
        return self.op("MatMul", x, self.weight(self.tensor(f"{name}.weight").T))

    def dense(self, name: str, x: str) -> str:
        return self.op("Add", self.project(name, x), self.weight(self.tensor(f"{name}.bias")))

    def add_and_norm(self, name: str, x: str, skip: str) -> str:
        parts = ("LayerNorm.weight", "LayerNorm.bias", "dense.bias")
        weights = [self.weight(self.tensor(f"{name}.{part}")) for part in parts]
        x = self.project(f"{name}.dense", x)
        return self.op(
            "SkipLayerNormalization", x, skip, *weights, epsilon=self.config["layer_norm_eps"], domain=_FUSED
        )

    def logit(self, x: str) -> str:
        inner, outer = (
            ("pooler.dense", "classifier") if self.is_bert else ("classifier.dense", "classifier.out_proj")
        )
        return self.dense(outer, self.op("Tanh", self.dense(inner, x)))
