"""Pairs of texts to raw logits. A pair's logit depends on that pair alone."""

import math
from collections.abc import Sequence
from typing import Literal

from onnxruntime import RunOptions

from recallq.errors import ModelError
from worker.models.files import prepare
from worker.models.lanes import Lanes, OutOfTime
from worker.models.session import Session
from worker.models.specs import RerankerSpec
from worker.models.tokens import TokenRow, Tokens

Unscored = Literal["too_long", "not_finite", "out_of_time"]

_GPU_PASS_TOKENS = 1024
_CPU_PASS_TOKENS = 160  # A shorter pass spends much of its time reading the weights.
_CPU_STEP = 4


class Reranker:
    def __init__(self, spec: RerankerSpec, lanes: Lanes) -> None:
        files = prepare(spec)
        self.spec = files.spec
        self.tokens = Tokens(files.tokenizer)
        self._lanes = lanes
        self._session = Session(files, lanes.provider, ["logits"])
        sample = self._session.run(self._rows([("a", "a")]), RunOptions())
        if sample.size != 1:
            raise ModelError(
                f"{spec.source} gives {sample.size} numbers for a pair. Name a cross-encoder with one logit."
            )
        self._on_gpu = lanes.provider != "cpu"
        self._shares_passes = self._session.batchable and (
            self._on_gpu or (spec.is_checkpoint and self._ignores_neighbours())
        )

    def score(
        self, pairs: Sequence[tuple[str, str]], deadline: float | None = None
    ) -> list[float | Unscored]:
        """Each pair's raw logit, or why it has none. Pairs start in the order given, and are never cut."""
        try:
            rows = self._lanes.call(lambda: self._rows(pairs), deadline)
        except OutOfTime:
            return ["out_of_time"] * len(pairs)
        fitting = {n: row for n, row in enumerate(rows) if len(row.ids) <= self.spec.max_tokens}
        scores: list[float | Unscored] = [
            "out_of_time" if n in fitting else "too_long" for n in range(len(rows))
        ]
        batches = self._batches(fitting)
        passes = self._lanes.map(self._pass, [[rows[n] for n in batch] for batch in batches], deadline)
        for batch, logits in zip(batches, passes, strict=True):
            for n, logit in zip(batch, logits or [], strict=False):
                scores[n] = logit if math.isfinite(logit) else "not_finite"
        return scores

    def _rows(self, pairs: Sequence[tuple[str, str]]) -> list[TokenRow]:
        # A text that fills the limit alone makes its pair too long, so the rest of it need not be read.
        texts = {text for pair in pairs for text in pair}
        ids = {text: self.tokens.head(text, self.spec.max_tokens) for text in texts}
        return [self.tokens.row(ids[query], ids[document]) for query, document in pairs]

    def _ignores_neighbours(self) -> bool:
        """Whether this processor's kernels round a row alike wherever it lies in a pass."""
        rows = self._rows([("a " * words, "b") for words in range(1, 6)])
        alone = [self._session.run([row], RunOptions(), 12).item() for row in rows]
        return alone == list(self._session.run(rows, RunOptions(), 12).flat)

    def _shape(self, row: TokenRow) -> tuple[int, int]:
        """The most pairs, and the tokens, of a pass with this row. Padding moves a logit's last bits, so the
        length follows from the row alone.
        """
        if not self._shares_passes:
            return 1, len(row.ids)
        if self._on_gpu:
            tokens, length = _GPU_PASS_TOKENS, max(64, 2 ** math.ceil(math.log2(len(row.ids))))
        else:
            tokens, length = _CPU_PASS_TOKENS, _CPU_STEP * math.ceil(len(row.ids) / _CPU_STEP)
        return max(1, tokens // length), min(length, self.spec.max_tokens)

    def _batches(self, rows: dict[int, TokenRow]) -> list[list[int]]:
        # On a CPU, at least two passes for each lane, or one lane would be left working alone.
        most = len(rows) if self._on_gpu else math.ceil(len(rows) / (2 * self._lanes.count))
        batches: list[list[int]] = []
        filling: dict[int, list[int]] = {}
        for n, row in rows.items():
            size, length = self._shape(row)
            if length not in filling or len(filling[length]) == min(size, most):
                filling[length] = []
                batches.append(filling[length])
            filling[length].append(n)
        return batches

    def _pass(self, rows: list[TokenRow], options: RunOptions) -> list[float]:
        size, length = self._shape(rows[0])
        # A GPU picks its kernels, and so its rounding, by the whole shape, so there a pass is filled up.
        filler = rows[:1] * (size - len(rows)) if self._on_gpu else []
        logits = self._session.run(rows + filler, options, length)
        return [float(logit) for logit in logits.flat[: len(rows)]]
