"""Texts to unit vectors."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from onnxruntime import RunOptions

from recallq.errors import ModelError
from worker.models import batching
from worker.models.batching import Budget
from worker.models.files import prepare
from worker.models.lanes import Lanes, OutOfTime
from worker.models.precision import SAMPLE_PAIRS, Trial, open_session
from worker.models.session import Session
from worker.models.specs import EmbedderSpec
from worker.models.tokens import TokenRow, Tokens

Vectors = NDArray[np.float32]

# For published graphs. Reading the weights costs a pass about what ten tokens do, so more padding is a loss.
_CPU_BUDGET = Budget(tokens=384, padding=10)
_GPU_BUDGET = Budget(tokens=8192, padding=2048)
_INT8_TOLERANCE = 0.2  # about a cosine of 0.98 to the fp32 vector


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
        rows = [self._row(text, spec.passage_prefix, spec.max_passage_tokens) for _, text in SAMPLE_PAIRS]
        self._session = open_session(files, lanes, Trial(rows, self._pass, _INT8_TOLERANCE))
        self.precision = self._session.precision
        self.width: int = self._session.run(rows[:1], RunOptions()).shape[1]

    def embed_queries(self, texts: Sequence[str], deadline: float | None = None) -> Vectors:
        return self._embed(texts, self.spec.query_prefix, self.spec.max_query_tokens, deadline)

    def embed_passages(self, texts: Sequence[str], deadline: float | None = None) -> Vectors:
        return self._embed(texts, self.spec.passage_prefix, self.spec.max_passage_tokens, deadline)

    def _row(self, text: str, prefix: str, limit: int) -> TokenRow:
        return self.tokens.row(self.tokens.head(prefix + text, limit - self._special))

    def _embed(self, texts: Sequence[str], prefix: str, limit: int, deadline: float | None) -> Vectors:
        vectors = np.empty((len(texts), self.width), np.float32)
        if not texts:
            return vectors
        rows = self._lanes.read(lambda text: self._row(text, prefix, limit), texts, deadline)
        # The longest come first, so that the lanes finish close together.
        order = sorted(range(len(rows)), key=lambda n: -len(rows[n].ids))
        batches = [[order[n] for n in batch] for batch in self._batches([len(rows[n].ids) for n in order])]
        work = partial(self._pass, self._session)
        passes = self._lanes.map(work, [[rows[n] for n in batch] for batch in batches], deadline)
        for batch, result in zip(batches, passes, strict=True):
            if result is None:
                raise OutOfTime
            vectors[batch] = result
        return vectors

    def _batches(self, lengths: list[int]) -> list[list[int]]:
        if not self._session.batchable:
            return batching.singly(lengths)
        if self._session.packed:
            return batching.packed(lengths, self._lanes.count)
        if self._lanes.provider != "cpu":
            return batching.padded(lengths, _GPU_BUDGET)
        # At least two passes for each lane, or one lane would be left working alone.
        share = sum(lengths) // (2 * self._lanes.count)
        return batching.padded(lengths, _CPU_BUDGET._replace(tokens=min(share, _CPU_BUDGET.tokens)))

    def _pass(self, session: Session, rows: list[TokenRow], options: RunOptions) -> Vectors:
        output = session.run(rows, options)
        with np.errstate(all="ignore"):
            norms = np.linalg.norm(output, axis=1, keepdims=True)
            return np.where((norms > 0) & np.isfinite(norms), output / norms, np.float32("nan"))
