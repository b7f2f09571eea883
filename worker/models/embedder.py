"""Texts to unit vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnxruntime import RunOptions

from recallq.errors import ModelError
from worker.models.files import prepare
from worker.models.lanes import Lanes, OutOfTime
from worker.models.session import Session
from worker.models.specs import EmbedderSpec
from worker.models.tokens import TokenRow, Tokens

Vectors = NDArray[np.float32]


class Budget(NamedTuple):
    """The most tokens in a pass, and the most of them that may be padding."""

    tokens: int
    padding: int


# On a CPU, reading the weights costs a pass about what ten tokens do, so more padding than that is a loss.
_CPU_BUDGET = Budget(tokens=384, padding=10)
_GPU_BUDGET = Budget(tokens=8192, padding=2048)


def batch_by_length(lengths: Sequence[int], budget: Budget) -> list[list[int]]:
    """Group positions of like length. The longest come first, so that the lanes finish close together."""
    batches: list[list[int]] = []
    longest = padding = 0
    for n in sorted(range(len(lengths)), key=lambda n: -lengths[n]):
        padding += longest - lengths[n]
        if batches and padding <= budget.padding and (len(batches[-1]) + 1) * longest <= budget.tokens:
            batches[-1].append(n)
        else:
            batches.append([n])
            longest, padding = lengths[n], 0
    return batches


class Embedder:
    """Adds the prefix, cuts at the limit and normalises. A vector that was NaN or zero is all NaN.

    `query_room` and `passage_room` are the tokens of a text that fit: callers shorten, and report it.
    """

    def __init__(self, spec: EmbedderSpec, lanes: Lanes) -> None:
        files = prepare(spec)
        self.spec = files.spec
        self.tokens = Tokens(files.tokenizer)
        self._special = len(self.tokens.row([]).ids)
        self.query_room = spec.max_query_tokens - self._special - self.tokens.count(spec.query_prefix)
        self.passage_room = spec.max_passage_tokens - self._special - self.tokens.count(spec.passage_prefix)
        if min(self.query_room, self.passage_room) < 1:
            raise ModelError(f"A prefix of {spec.source} leaves no room for text. Raise its token limit.")
        self._lanes = lanes
        pooled = spec.pooling == "graph"
        outputs = (
            ("embeddings", "sentence_embedding") if pooled else ("last_hidden_state", "token_embeddings")
        )
        self._session = Session(files, lanes.provider, outputs)
        sample = self._session.run([self.tokens.row(self.tokens.ids("a"))], RunOptions())
        if sample.ndim != (2 if pooled else 3):
            raise ModelError(
                f'{spec.source} gives an output of shape {sample.shape}, which pooling = "{spec.pooling}" '
                'cannot use. Set "graph" for a vector a text, and "mean" or "cls" for a vector a token.'
            )
        self.width: int = sample.shape[-1]

    def embed_queries(self, texts: Sequence[str], deadline: float | None = None) -> Vectors:
        return self._embed(texts, self.spec.query_prefix, self.spec.max_query_tokens, deadline)

    def embed_passages(self, texts: Sequence[str], deadline: float | None = None) -> Vectors:
        return self._embed(texts, self.spec.passage_prefix, self.spec.max_passage_tokens, deadline)

    def _embed(self, texts: Sequence[str], prefix: str, limit: int, deadline: float | None) -> Vectors:
        def tokenise() -> list[TokenRow]:
            return [self.tokens.row(self.tokens.head(prefix + text, limit - self._special)) for text in texts]

        vectors = np.empty((len(texts), self.width), np.float32)
        if not texts:
            return vectors
        rows = self._lanes.call(tokenise, deadline)
        batches = self._batches([len(row.ids) for row in rows])
        passes = self._lanes.map(self._pass, [[rows[n] for n in batch] for batch in batches], deadline)
        for batch, result in zip(batches, passes, strict=True):
            if result is None:
                raise OutOfTime
            vectors[batch] = result
        return vectors

    def _batches(self, lengths: list[int]) -> list[list[int]]:
        if not self._session.batchable:
            return batch_by_length(lengths, Budget(tokens=0, padding=0))
        if self._lanes.provider != "cpu":
            return batch_by_length(lengths, _GPU_BUDGET)
        # At least two passes for each lane, or one lane would be left working alone.
        share = sum(lengths) // (2 * self._lanes.count)
        return batch_by_length(lengths, _CPU_BUDGET._replace(tokens=min(share, _CPU_BUDGET.tokens)))

    def _pass(self, rows: list[TokenRow], options: RunOptions) -> Vectors:
        output = self._session.run(rows, options)
        with np.errstate(all="ignore"):
            if self.spec.pooling == "mean":
                output = np.stack([output[n, : len(row.ids)].mean(0) for n, row in enumerate(rows)])
            elif self.spec.pooling == "cls":
                output = output[:, 0]
            norms = np.linalg.norm(output, axis=1, keepdims=True)
            return np.where((norms > 0) & np.isfinite(norms), output / norms, np.float32("nan"))
