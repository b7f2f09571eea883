"""Pairs of texts to raw logits."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from worker.models.files import prepare
from worker.models.session import Lanes, Session
from worker.models.specs import RerankerSpec
from worker.models.tokens import Tokens

Unscored = Literal["too_long", "not_finite", "out_of_time"]


class Reranker:
    def __init__(self, spec: RerankerSpec, lanes: Lanes) -> None:
        files = prepare(spec)
        self.spec = files.spec
        self.tokens = Tokens(files.tokenizer)
        self._lanes = lanes
        self._session = Session(files.graph, lanes.provider)

    def score(
        self, pairs: Sequence[tuple[str, str]], deadline: float | None = None
    ) -> list[float | Unscored]:
        """Each pair's raw logit, or why it has none. Pairs start in the order given, and are never cut."""
        ids = cache(lambda text: self.tokens.head(text, self.spec.max_tokens))

        def one(pair: tuple[str, str], options: Any) -> float | Unscored:
            row = self.tokens.row(ids(pair[0]), ids(pair[1]))
            if len(row.ids) > self.spec.max_tokens:
                return "too_long"
            logit = float(self._session.run([row], options).item())
            return logit if math.isfinite(logit) else "not_finite"

        return ["out_of_time" if score is None else score for score in self._lanes.map(one, pairs, deadline)]
