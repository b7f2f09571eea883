"""BERT and its close relatives: RoBERTa, XLM-R and DistilBERT."""

from typing import Any

from worker.models.graphs.encoder import GELU_LEAST, Encoder
from worker.models.graphs.writer import Array, Writer

_DISTILBERT_NAMES = {
    "transformer.layer": "encoder.layer",
    "q_lin": "self.query",
    "k_lin": "self.key",
    "v_lin": "self.value",
    "out_lin": "output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
}


class Bert(Encoder):
    def states(self) -> str:
        return self._layers(self.depth)

    def first_states(self) -> str:
        return self._first_token_layer(f"encoder.layer.{self.depth - 1}", self._layers(self.depth - 1))

    def logit(self) -> str:
        if self.config["model_type"] == "bert":
            return self._classify("pooler.dense", "Tanh", "classifier")
        return self._classify("classifier.dense", "Tanh", "classifier.out_proj")

    def _classify(self, inner: str, activation: str, outer: str) -> str:
        graph = self.graph
        x = graph.op(activation, graph.exact_dense(self.first_states(), *self.parameters(inner)))
        return graph.exact_dense(x, *self.parameters(outer))

    def _layers(self, count: int) -> str:
        self.require("hidden_act", "gelu")
        self.require("position_embedding_type", "absolute")
        x = self._embeddings()
        for n in range(count):
            x = self._layer(f"encoder.layer.{n}", x)
        return x

    def _embeddings(self) -> str:
        graph = self.graph
        x = self.words("embeddings.word_embeddings.weight")
        positions = self.tensor("embeddings.position_embeddings.weight")
        kind, types = self.config["model_type"], "embeddings.token_type_embeddings.weight"
        if kind == "bert":
            table = graph.weight(self.tensor(types))
            x = graph.op("Add", x, graph.op("Gather", table, self.read_input("token_type_ids")))
        elif kind.endswith("roberta"):
            positions = positions[self.config["pad_token_id"] + 1 :] + self.tensor(types)[0]
        x = graph.op("Add", x, graph.op("Gather", graph.weight(positions), self.positions()))
        return self._normalise("embeddings", x)

    def _layer(self, name: str, x: str) -> str:
        keys, values = (self.graph.dense(x, matrix) for matrix in self._keys_and_values(name))
        return self._finish_layer(name, x, self.attend(self._queries(name, x), keys, values, self.padding))

    def _first_token_layer(self, name: str, x: str) -> str:
        """The last layer, when only its first token is read. No other token goes through a weight matrix:
        the query is carried back through the keys' matrix, and the values' matrix is applied after mixing.
        """
        graph, heads = self.graph, self.heads
        keys, values = (m.reshape(heads, self.head_width, -1) for m in self._keys_and_values(name))
        first, tokens = self.first_rows(x), graph.unsqueeze(self.by_text(x), 1)
        query = graph.reshape(self._queries(name, first), -1, heads, 1, self.head_width)
        query = graph.reshape(graph.op("MatMul", query, graph.weight(keys)), -1, 1, heads, self.width)
        # With the tokens on the right, their number would decide how each sum is split, and so its rounding.
        scores = graph.op("MatMul", tokens, graph.transpose(query, 0, 1, 3, 2))
        scores = graph.transpose(scores, 0, 1, 3, 2)
        shares = graph.op("Softmax", graph.op("Add", scores, self.padding))
        mixed = graph.reshape(graph.op("MatMul", shares, tokens), -1, heads, 1, self.width)
        mixed = graph.op("MatMul", mixed, graph.weight(values.swapaxes(1, 2)))
        return self._finish_layer(name, first, graph.reshape(mixed, -1, self.width))

    def _queries(self, name: str, x: str) -> str:
        matrix, bias = (self.tensor(f"{name}.attention.self.query.{part}") for part in ("weight", "bias"))
        return self.graph.dense(x, matrix * self.head_width**-0.5, bias * self.head_width**-0.5)

    def _keys_and_values(self, name: str) -> list[Array]:
        """Their matrices alone: softmax cancels the keys' bias, and `_finish_layer` adds the values'."""
        return [self.tensor(f"{name}.attention.self.{part}.weight") for part in ("key", "value")]

    def _finish_layer(self, name: str, x: str, mixed: str) -> str:
        graph = self.graph
        matrix, bias = self.parameters(f"{name}.attention.output.dense")
        # Not `@`: BLAS rounds differently from one processor to the next, and starts threads.
        bias = bias + (matrix * self.tensor(f"{name}.attention.self.value.bias")).sum(1)
        x = self._normalise(f"{name}.attention.output", graph.op("Add", graph.dense(mixed, matrix, bias), x))
        wide = graph.op("Gelu", graph.dense(x, *self.parameters(f"{name}.intermediate.dense")))
        narrow = graph.dense(wide, *self.parameters(f"{name}.output.dense"), least=GELU_LEAST)
        return self._normalise(f"{name}.output", graph.op("Add", narrow, x))

    def _normalise(self, name: str, x: str) -> str:
        return self.normalise(f"{name}.LayerNorm", x, self.config["layer_norm_eps"])


class DistilBert(Bert):
    """BERT without token types, and with other names for the same things."""

    def __init__(self, graph: Writer, config: dict[str, Any], tensors: Any, *, packed: bool) -> None:
        as_in_bert = {
            "hidden_size": config["dim"],
            "num_attention_heads": config["n_heads"],
            "num_hidden_layers": config["n_layers"],
            "hidden_act": config["activation"],
            "layer_norm_eps": 1e-12,
        }
        super().__init__(graph, config | as_in_bert, tensors, packed=packed)

    def logit(self) -> str:
        return self._classify("pre_classifier", "Relu", "classifier")

    def _usual_name(self, name: str) -> str:
        for own, usual in _DISTILBERT_NAMES.items():
            name = name.replace(own, usual)
        return super()._usual_name(name)
