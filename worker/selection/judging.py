"""One turn while its candidates are judged: its calls to the models, its warnings and its timings."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from recallq.outcomes import StoredWarning
from recallq.requests import Turn
from worker.index.vectors import Vectors
from worker.selection.memory_index import MemoryIndex
from worker.selection.selector import Selector
from worker.selection.shortlist import Candidate

_TOO_LONG = "The query and this memory together are longer than the reranker reads."
_NOT_FINITE = "The reranker gave this memory a score that is not a finite number."


class NoVector(Exception):
    """The embedder gave NaN or zeros for a query."""


class Judging:
    def __init__(self, turn: Turn, index: MemoryIndex, selector: Selector, deadline: float | None) -> None:
        self.turn, self.index, self.selector, self._deadline = turn, index, selector, deadline
        self.warnings: list[StoredWarning] = []
        self._started, self._in_models = time.perf_counter(), {"embed": 0.0, "rerank": 0.0}
        self.pairs_scored = 0
        self.late = False

    def warn(self, warning: StoredWarning) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    @property
    def timings(self) -> dict[str, float]:
        """Milliseconds so far. All that is not a model's time counts as the shortlist's."""
        embed, rerank = self._in_models.values()
        others = 1000 * (time.perf_counter() - self._started) - embed - rerank
        return {"embed": embed, "shortlist": others, "rerank": rerank}

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._in_models[stage] += 1000 * (time.perf_counter() - started)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Raises `OutOfTime` and `NoVector`."""
        unique = list(dict.fromkeys(texts))
        with self._timing("embed"):
            vectors = self.selector.embedder.embed_queries(unique, self._deadline)
        if not np.isfinite(vectors).all():
            raise NoVector
        return vectors[[unique.index(text) for text in texts]]

    def score(self, pairs: Sequence[tuple[Candidate, tuple[str, str]]]) -> list[float | None]:
        """Score each pair, and note the result in its candidate, which keeps its best logit."""
        with self._timing("rerank"):
            scores = (
                self.selector.reranker.score([pair for _, pair in pairs], self._deadline) if pairs else []
            )
        for (candidate, _), score in zip(pairs, scores, strict=True):
            if isinstance(score, float):
                candidate.logit = score if candidate.logit is None else max(score, candidate.logit)
                candidate.pairs_scored += 1
                self.pairs_scored += 1
            elif score == "out_of_time":
                candidate.fate, self.late = "unscored", True
            else:
                candidate.fate = "rejected"
                if score == "too_long":
                    self.warn(
                        StoredWarning(code="pair_too_long", message=_TOO_LONG, version=candidate.version)
                    )
                else:
                    self.warn(
                        StoredWarning(code="invalid_score", message=_NOT_FINITE, version=candidate.version)
                    )
        return [score if isinstance(score, float) else None for score in scores]
