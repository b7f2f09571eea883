"""Which pairs the reranker reads under a fitted relevance.

A small reranker tells only whether a text answers a question. Of a candidate that is far from every request
it always says no, so that logit could not change the selection, and the pair is not scored.
"""

import math
from collections.abc import Sequence

import numpy as np

from worker.selection.relevance import Features, Numbers
from worker.selection.shortlist import Candidate, ShortlistRule

_FIRST_PAIRS = 6
_ANSWER_LEAD = 4  # in logits. If all the first pairs are answers, the next ones may be too.
_UNRELATED_LOGIT = -4  # Below it, all logits mean much the same.


class ClosePairs:
    """The candidates that are close to a request, closest first, each with its closest request."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        requests: Sequence[str],
        features: Features,
        rule: ShortlistRule,
        *,
        exhaustive: bool,
    ) -> None:
        self._candidates, self._rule, self._exhaustive = candidates, rule, exhaustive
        lexical = features.of("lexical")
        closeness = features.of("cosine") + 0.1 * lexical
        # Beside a direct hit, a longer fact with the same words is close too, though its cosine is lower.
        reach = (closeness + 0.2 * features.directness * lexical).max(0)
        least = -math.inf if exhaustive else rule.rerank_from_cosine
        order, closest = np.argsort(-closeness.max(0)).tolist(), closeness.argmax(0)
        self._pairs = [(candidates[at], requests[closest[at]]) for at in order if reach[at] >= least]
        self._taken = 0
        for candidate in candidates:
            candidate.pairs_skipped = 1

    def next_round(self) -> list[tuple[Candidate, tuple[str, str]]]:
        """Of many pairs, first a few. Unless a clear answer stands out among them, the others too."""
        pairs = self._pairs[self._taken : self._round_end()]
        self._taken += len(pairs)
        for candidate, _ in pairs:
            candidate.pairs_skipped = 0
        return [(candidate, (request, candidate.entry.text())) for candidate, request in pairs]

    def feature(self) -> Numbers:
        """For each candidate, how much of an answer it is: about 0 if it is unrelated, or was not close.

        If close pairs were left unscored, all the unscored count like the worst that was scored. Otherwise
        the reranker would push the last of many facts that all apply below the threshold.
        """
        logits = self._logits()
        scored = np.logaddexp(0, np.array(list(logits.values())) - _UNRELATED_LOGIT)
        cut_short = logits and self._taken < len(self._pairs)
        feature = np.full(len(self._candidates), scored.min() if cut_short else 0.0)
        feature[list(logits)] = scored
        return feature

    def _round_end(self) -> int:
        if self._exhaustive:
            return len(self._pairs)
        if len(self._pairs) <= 2 * _FIRST_PAIRS:
            return self._rule.reranked
        if not self._taken:
            return min(_FIRST_PAIRS, self._rule.reranked)
        logits = self._logits().values() or [0]
        is_answered = max(logits) >= self._rule.answer_logit and max(logits) - min(logits) >= _ANSWER_LEAD
        return self._taken if is_answered else self._rule.reranked

    def _logits(self) -> dict[int, float]:
        return {at: each.logit for at, each in enumerate(self._candidates) if each.logit is not None}
