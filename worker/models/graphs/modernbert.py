"""ModernBERT, the architecture of the Ettin models."""

import numpy as np
from onnx import TensorProto

from worker.models.graphs.encoder import Encoder
from worker.models.graphs.writer import Array

# Finite, unlike padding's, so that a cell of padding with no token in its window still gives numbers.
_OUT_OF_WINDOW = -1e9


class ModernBert(Encoder):
    def states(self) -> str:
        return self._layers(first_only=False)

    def first_states(self) -> str:
        return self._layers(first_only=True)

    def logit(self) -> str:
        graph = self.graph
        self.require("classifier_activation", "gelu")
        if self.config.get("classifier_pooling", "cls") == "cls":
            x = self.first_states()
        else:
            mask = graph.unsqueeze(graph.op("Cast", "attention_mask", to=TensorProto.FLOAT), 1)
            shares = graph.op("Div", mask, graph.op("ReduceSum", mask, graph.constant([2])))
            x = graph.reshape(graph.op("MatMul", shares, self.by_text(self.states())), -1, self.width)
        x = graph.op("Gelu", graph.exact_dense(x, *self.parameters("head.dense")))
        return graph.exact_dense(self._normalise("head.norm", x), *self.parameters("classifier"))

    def _layers(self, *, first_only: bool) -> str:
        graph = self.graph
        self.require("hidden_activation", "gelu")
        x = self._normalise("embeddings.norm", self.words("embeddings.tok_embeddings.weight"))
        for n in range(self.depth):
            name = f"layers.{n}"
            mixed = self._attention(n, self._normalise(f"{name}.attn_norm", x) if n else x)
            if first_only and n == self.depth - 1:
                x, mixed = self.first_rows(x), self.first_rows(mixed)
            x = graph.op("Add", x, graph.dense(mixed, *self.parameters(f"{name}.attn.Wo")))
            wide, gate = self._split_dense(f"{name}.mlp.Wi", self._normalise(f"{name}.mlp_norm", x), 2)
            gated = graph.op("Mul", graph.op("Gelu", wide), gate)
            x = graph.op("Add", x, graph.dense(gated, *self.parameters(f"{name}.mlp.Wo")))
        return self._normalise("final_norm", x)

    def _attention(self, layer: int, x: str) -> str:
        local = self._is_local(layer)
        queries, keys, values = self._split_dense(f"layers.{layer}.attn.Wqkv", x, 3)
        angles = self._angles(local)
        queries, keys = self._rotate(queries, angles, self.head_width**-0.5), self._rotate(keys, angles, 1)
        return self.attend(queries, keys, values, self._outside_window() if local else self.padding)

    def _is_local(self, layer: int) -> bool:
        if kinds := self.config.get("layer_types"):
            return bool(kinds[layer] == "sliding_attention")
        return bool(layer % self.config.get("global_attn_every_n_layers", 3))

    def _angles(self, local: bool) -> Array:
        """For each position, the angle by which each pair of a head's values is turned."""
        if kinds := self.config.get("rope_parameters"):
            rope = kinds["sliding_attention" if local else "full_attention"]
        else:  # as Transformers wrote it before version 5
            rope = {"rope_theta": self.config["local_rope_theta" if local else "global_rope_theta"]}
        if rope.get("rope_type", "default") != "default" or self.config.get("rope_scaling"):
            raise ValueError("scaled rotary positions are not built")
        speeds = 1 / rope["rope_theta"] ** (np.arange(0, self.head_width, 2) / self.head_width)
        return np.outer(np.arange(self.config["max_position_embeddings"]), speeds)

    def _rotate(self, x: str, angles: Array, scale: float) -> str:
        graph = self.graph
        halves = graph.reshape(x, -1, self.heads, 2, self.head_width // 2)
        swapped = graph.op("Gather", halves, graph.constant([1, 0]), axis=2)
        cos, sin = (scale * wave(angles)[:, None, None] for wave in (np.cos, np.sin))
        terms = (
            graph.op("Mul", values, graph.op("Gather", graph.weight(factors), self.positions()))
            for values, factors in ((halves, cos), (swapped, np.concatenate([-sin, sin], axis=2)))
        )
        return graph.op("Add", *terms)

    def _outside_window(self) -> str:
        graph = self.graph
        distance = graph.op("Abs", graph.op("Sub", graph.unsqueeze(self.places(), 1), self.places()))
        far = graph.op("Greater", distance, graph.constant(self.config["local_attention"] // 2))
        hidden = graph.op("Where", far, *(graph.constant(n, np.float32) for n in (_OUT_OF_WINDOW, 0)))
        return graph.op("Add", hidden, self.padding)

    def _split_dense(self, name: str, x: str, parts: int) -> list[str]:
        matrix, bias = self.parameters(name)
        biases = [None] * parts if bias is None else np.split(bias, parts)
        return [self.graph.dense(x, *part) for part in zip(np.split(matrix, parts), biases, strict=True)]

    def _normalise(self, name: str, x: str) -> str:
        return self.normalise(name, x, self.config["norm_eps"])
