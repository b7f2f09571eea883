"""BERT and XLM-R."""

from worker.models.graphs.encoder import GELU_LEAST, Encoder
from worker.models.graphs.writer import Array


class Bert(Encoder):
    def states(self) -> str:
        return self._layers(self.depth)

    def first_states(self) -> str:
        return self._first_token_layer(f"encoder.layer.{self.depth - 1}", self._layers(self.depth - 1))

    def logit(self) -> str:
        graph = self.graph
        bert, roberta = ("pooler.dense", "classifier"), ("classifier.dense", "classifier.out_proj")
        inner, outer = map(self.parameters, bert if self._is_bert else roberta)
        return graph.exact_dense(graph.op("Tanh", graph.exact_dense(self.first_states(), *inner)), *outer)

    @property
    def _is_bert(self) -> bool:
        return bool(self.config["model_type"] == "bert")

    def _layers(self, count: int) -> str:
        kind = self.config["hidden_act"], self.config.get("position_embedding_type", "absolute")
        if kind != ("gelu", "absolute"):
            raise ValueError(f"only GELU and absolute positions are built, not {kind}")
        x = self._embeddings()
        for n in range(count):
            x = self._layer(f"encoder.layer.{n}", x)
        return x

    def _embeddings(self) -> str:
        graph = self.graph
        x = self.words("embeddings.word_embeddings.weight")
        positions = self.tensor("embeddings.position_embeddings.weight")
        types = self.tensor("embeddings.token_type_embeddings.weight")
        if self._is_bert:
            x = graph.op("Add", x, graph.op("Gather", graph.weight(types), self.read_input("token_type_ids")))
        else:
            positions = positions[self.config["pad_token_id"] + 1 :] + types[0]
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
