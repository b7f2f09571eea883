"""What all the encoders share: the layout of their tokens, attention, and reading the checkpoint."""

import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from onnx import TensorProto

from worker.models.graphs.writer import Array, Writer

GELU_LEAST = -0.17

_PREFIX = re.compile(r"^(bert|roberta|distilbert|model)\.")
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}
_TABLE_BLOCK = 4096


class Encoder(ABC):
    """A transformer whose hidden states are one matrix, with a row for each token.

    A `packed` graph has no rows for padding, so texts of any length share a pass at no cost. Only attention
    sees a grid of (tokens x batch) cells. Tokens come first because ONNX Runtime then reads each head in
    place. States stay two-dimensional because it would otherwise fuse in SkipLayerNormalization, which on a
    CPU takes nine times as long as the LayerNormalization that it replaces.
    """

    def __init__(self, graph: Writer, config: dict[str, Any], tensors: Any, *, packed: bool) -> None:
        self.graph, self.config, self._tensors = graph, config, tensors
        self.width: int = config["hidden_size"]
        self.heads: int = config["num_attention_heads"]
        self.head_width = self.width // self.heads
        self.depth: int = config["num_hidden_layers"]
        stored = tensors.keys()
        self._names = {self._usual_name(name): name for name in stored}

        mask = graph.op("Transpose", "attention_mask")
        self._grid = graph.op("Shape", mask)
        # Minus infinity for padding and zero for the rest, to add to attention scores.
        padding = graph.op("Log", graph.op("Cast", "attention_mask", to=TensorProto.FLOAT))
        self.padding = graph.unsqueeze(padding, 1, 2)
        self._cell_of_row = self._row_of_cell = ""
        if packed:
            filled = graph.reshape(mask, -1)
            self._cell_of_row = graph.reshape(graph.op("NonZero", filled), -1)
            # A cell of padding borrows the row before it.
            row = graph.op("Sub", graph.op("CumSum", filled, graph.constant(0)), graph.constant(1))
            self._row_of_cell = graph.op("Reshape", row, self._grid)

    @abstractmethod
    def states(self) -> str:
        """The last hidden state of each token."""

    @abstractmethod
    def first_states(self) -> str:
        """The last hidden state of each text's first token."""

    @abstractmethod
    def logit(self) -> str:
        """The checkpoint's own score for each text."""

    def to_grid(self, rows: str, *shape: int) -> str:
        """Rows as (tokens x batch) cells of the given shape."""
        graph = self.graph
        if self._row_of_cell:
            return graph.op("Gather", graph.reshape(rows, -1, *shape), self._row_of_cell)
        return graph.op("Reshape", rows, graph.op("Concat", self._grid, graph.constant(shape), axis=0))

    def to_rows(self, grid: str, *shape: int) -> str:
        rows = self.graph.reshape(grid, -1, *shape)
        return self.graph.op("Gather", rows, self._cell_of_row) if self._cell_of_row else rows

    def by_text(self, rows: str) -> str:
        """Hidden states as (batch x tokens x width)."""
        return self.graph.transpose(self.to_grid(rows, self.width), 1, 0, 2)

    def first_rows(self, rows: str) -> str:
        batch = self.graph.op("Shape", "attention_mask", end=1)
        return self.graph.op("Slice", rows, self.graph.constant([0]), batch)

    def read_input(self, name: str) -> str:
        return self.to_rows(self.graph.op("Transpose", name))

    def places(self) -> str:
        """0, 1, 2 and so on, for the tokens of the longest text."""
        graph = self.graph
        length = graph.op("Gather", self._grid, graph.constant(0))
        return graph.op("Range", graph.constant(0), length, graph.constant(1))

    def positions(self) -> str:
        """Each row's place in its text."""
        return self.to_rows(self.graph.op("Expand", self.graph.unsqueeze(self.places(), 1), self._grid))

    def words(self, name: str) -> str:
        # The table is most of a multilingual model, so it is copied a block at a time.
        table = self._tensors.get_slice(self._names[name])
        rows = table.get_shape()[0]
        blocks = (table[n : min(n + _TABLE_BLOCK, rows)] for n in range(0, rows, _TABLE_BLOCK))
        return self.graph.op(
            "Gather", self.graph.table(name, table.get_shape(), blocks), self.read_input("input_ids")
        )

    def attend(self, queries: str, keys: str, values: str, hidden: str) -> str:
        """Attention within each text. The queries are scaled already, and `hidden` is added to the scores."""
        graph = self.graph

        def by_head(rows: str, *order: int) -> str:
            return graph.transpose(self.to_grid(rows, self.heads, self.head_width), *order)

        scores = graph.op("MatMul", by_head(queries, 1, 2, 0, 3), by_head(keys, 1, 2, 3, 0))
        shares = graph.op("Softmax", graph.op("Add", scores, hidden))
        mixed = graph.op("MatMul", shares, by_head(values, 1, 2, 0, 3))
        return self.to_rows(graph.transpose(mixed, 2, 0, 1, 3), self.width)

    def normalise(self, name: str, x: str, epsilon: float) -> str:
        weights = (self.graph.weight(array) for array in self.parameters(name) if array is not None)
        return self.graph.op("LayerNormalization", x, *weights, epsilon=epsilon)

    def parameters(self, name: str) -> tuple[Array, Array | None]:
        """A layer's weight, and its bias if it has one."""
        bias = f"{name}.bias"
        return self.tensor(f"{name}.weight"), self.tensor(bias) if bias in self._names else None

    def tensor(self, name: str) -> Array:
        return np.asarray(self._tensors.get_tensor(self._names[name]), np.float32)

    def require(self, setting: str, value: str) -> None:
        """Refuse a checkpoint with another value for a setting than its default, the one that is built."""
        if (found := self.config.get(setting, value)) != value:
            raise ValueError(f"its {setting} is {found}, and only {value} is built")

    def _usual_name(self, name: str) -> str:
        """A tensor's name without its model's prefix, and with today's words for a LayerNorm's parameters."""
        *path, last = _PREFIX.sub("", name).split(".")
        return ".".join([*path, _OLD_NAMES.get(last, last)])
