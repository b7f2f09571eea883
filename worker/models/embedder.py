"""Texts to unit vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worker.models.files import prepare
from worker.models.session import Lanes, OutOfTime, Session
from worker.models.specs import EmbedderSpec
from worker.models.tokens import Row, Tokens

Vectors = NDArray[np.float32]


class Embedder:
    def __init__(self, spec: EmbedderSpec, lanes: Lanes) -> None:
        files = prepare(spec)
        self.spec = files.spec
        self.tokens = Tokens(files.tokenizer)
        self._lanes = lanes
        self._session = Session(files.graph, lanes.provider)
        self._quantized = files.quantized
        self._special = len(self.tokens.row([]).ids)
        self.query_room = spec.max_query_tokens - self._special - self.tokens.count(spec.query_prefix)
        self.passage_room = spec.max_passage_tokens - self._special - self.tokens.count(spec.passage_prefix)
        self.width = self._pass([self.tokens.row([])], None).shape[1]

    def embed_queries(self, texts: Sequence[str], deadline: float | None = None) -> Vectors:
        return self._embed(texts, self.spec.query_prefix, self.spec.max_query_tokens, deadline)

    def embed_passages(self, texts: Sequence[str], deadline: float | None = None) -> Vectors:
        return self._embed(texts, self.spec.passage_prefix, self.spec.max_passage_tokens, deadline)

    def _embed(self, texts: Sequence[str], prefix: str, limit: int, deadline: float | None) -> Vectors:
        rows = [self.tokens.row(self.tokens.head(prefix + text, limit - self._special)) for text in texts]
        order = sorted(range(len(rows)), key=lambda n: -len(rows[n].ids))
        batches = []
        while order:
            size = 1 if self._quantized else max(1, 256 // len(rows[order[0]].ids))
            batches.append(order[:size])
            del order[:size]
        results = self._lanes.map(
            lambda batch, options: self._pass([rows[n] for n in batch], options), batches, deadline
        )
        vectors = np.empty((len(texts), self.width), np.float32)
        for batch, result in zip(batches, results, strict=True):
            if result is None:
                raise OutOfTime
            vectors[batch] = result
        return vectors

    def _pass(self, rows: list[Row], options: Any) -> Vectors:
        output = self._session.run(rows, options)
        if self.spec.pooling == "mean":
            output = np.stack(
                [states[: len(row.ids)].sum(0) for states, row in zip(output, rows, strict=True)]
            )
        elif self.spec.pooling == "cls":
            output = output[:, 0]
        with np.errstate(all="ignore"):
            output = output / np.linalg.norm(output, axis=1, keepdims=True)
        output[~np.isfinite(output).all(1)] = np.nan
        return output
