"""Pairs of texts to raw logits. A pair's logit depends on that pair alone."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

from onnxruntime import RunOptions

from recallq.errors import ModelError
from worker.models import batching
from worker.models.files import prepare
from worker.models.lanes import Lanes, OutOfTime
from worker.models.precision import SAMPLE_PAIRS, Trial, open_session
from worker.models.session import Floats, Session
from worker.models.specs import RerankerSpec
from worker.models.tokens import TokenRow, Tokens

Unscored = Literal["too_long", "not_finite", "out_of_time"]

_GPU_PASS_TOKENS = 1024
_INT8_TOLERANCE = 0.05


class Reranker:
    def __init__(self, spec: RerankerSpec, lanes: Lanes) -> None:
        files = prepare(spec)
        self.spec = files.spec
        self.tokens = Tokens(files.tokenizer)
        self._lanes = lanes
        limit = spec.max_tokens
        rows = [TokenRow(row.ids[:limit], row.types[:limit]) for row in self._rows(SAMPLE_PAIRS)]
        self._session = open_session(files, lanes, Trial(rows, self._pass, _INT8_TOLERANCE))
        self.precision = self._session.precision
        sample = self._session.run(self._rows([("a", "a")]), RunOptions())
        if sample.size != 1:
            raise ModelError(
                f"{spec.source} gives {sample.size} numbers for a pair. Name a cross-encoder with one logit."
            )

    def score(
        self, pairs: Sequence[tuple[str, str]], deadline: float | None = None
    ) -> list[float | Unscored]:
        """Each pair's raw logit, or why it has none. Pairs start in the order given, and are never cut."""
        try:
            rows = self._rows(pairs, deadline)
        except OutOfTime:
            return ["out_of_time"] * len(pairs)
        fitting = [n for n, row in enumerate(rows) if len(row.ids) <= self.spec.max_tokens]
        batches = [
            [fitting[n] for n in batch] for batch in self._batches([len(rows[n].ids) for n in fitting])
        ]
        work = partial(self._pass, self._session)
        passes = self._lanes.map(work, [[rows[n] for n in batch] for batch in batches], deadline)
        scores: list[float | Unscored] = ["too_long"] * len(rows)
        for batch, logits in zip(batches, passes, strict=True):
            for place, n in enumerate(batch):
                scores[n] = "out_of_time" if logits is None else _finite(logits[place].item())
        return scores

    def _rows(self, pairs: Sequence[tuple[str, str]], deadline: float | None = None) -> list[TokenRow]:
        texts = list({text for pair in pairs for text in pair})
        # A text that fills the limit alone makes its pair too long, so the rest of it need not be read.
        heads = self._lanes.read(lambda text: self.tokens.head(text, self.spec.max_tokens), texts, deadline)
        ids = dict(zip(texts, heads, strict=True))
        return [self.tokens.row(ids[query], ids[document]) for query, document in pairs]

    def _batches(self, lengths: list[int]) -> list[list[int]]:
        if self._session.batchable and self._session.packed:
            return batching.packed(lengths, self._lanes.count)
        if self._fills_passes(self._session):
            return batching.by_shape([self._gpu_shape(length) for length in lengths])
        # A published graph's logit moves with its padding.
        return batching.singly(lengths)

    def _fills_passes(self, session: Session) -> bool:
        return session.batchable and self._lanes.provider != "cpu"

    def _gpu_shape(self, tokens: int) -> tuple[int, int]:
        """The rows and length of a pass with a pair of this many tokens.

        A GPU picks its kernels, and so its rounding, by the whole shape. So that follows from the pair alone.
        """
        length = max(64, 2 ** math.ceil(math.log2(tokens)))
        return max(1, _GPU_PASS_TOKENS // length), min(length, self.spec.max_tokens)

    def _pass(self, session: Session, rows: list[TokenRow], options: RunOptions) -> Floats:
        size, length = self._gpu_shape(len(rows[0].ids)) if self._fills_passes(session) else (len(rows), 0)
        return session.run(rows + rows[:1] * (size - len(rows)), options, length)[: len(rows)]


def _finite(logit: float) -> float | Unscored:
    return logit if math.isfinite(logit) else "not_finite"
