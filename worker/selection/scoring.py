"""The facts or the skills of one turn, from their shortlist to their verdicts."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from recallq.outcomes import StoredCandidate, StoredWarning
from recallq.results import Fate
from worker.models.reranker import Reranker, Unscored
from worker.selection.rule import Rule
from worker.selection.screen import Ceiling, Contest, Scored
from worker.selection.shortlist import Shortlisted


class Slate:
    """One kind's query and shortlist, and what the reranker has said of each pair."""

    def __init__(self, query: str, shortlist: list[Shortlisted], rule: Rule, ceiling: Ceiling | None) -> None:
        self.query = query
        self.shortlist = shortlist
        self.contest = Contest([candidate.signals for candidate in shortlist], rule, ceiling)
        self._logits: list[dict[int, float]] = [{} for _ in shortlist]
        self._failures: list[list[Unscored]] = [[] for _ in shortlist]

    @property
    def pairs_scored(self) -> int:
        return sum(map(len, self._logits))

    def record(self, at: int, text: int, score: float | Unscored) -> None:
        if isinstance(score, str):
            self._failures[at].append(score)
        else:
            self._logits[at][text] = score
            self.contest.record(at, score)

    def scored(self) -> dict[int, Scored]:
        """The numbers of the candidates whose every pair has a logit, by version."""
        return {
            candidate.version: Scored(candidate.signals, tuple(logits[text] for text in sorted(logits)))
            for candidate, logits in zip(self.shortlist, self._logits, strict=True)
            if len(logits) == len(candidate.texts)
        }

    def verdicts(self, explain: bool) -> Iterator[StoredCandidate]:
        """The selected candidates, best first; or, to explain, all of them."""
        rule = self.contest.rule
        for at, fate in self._fates().items():
            if explain or fate == "selected":
                candidate, logit = self.shortlist[at], self.contest.logits.get(at)
                yield StoredCandidate(
                    version=candidate.version,
                    fate=fate,
                    dense_rank=candidate.dense_rank,
                    lexical_rank=candidate.lexical_rank,
                    cosine=candidate.signals.cosine,
                    score=logit,
                    relevance=None if logit is None else logit + rule.head_start(candidate.signals),
                    threshold=rule.threshold_for(candidate.signals),
                    pairs_scored=len(self._logits[at]),
                    pairs_skipped=len(candidate.texts) - len(self._logits[at]) - len(self._failures[at]),
                )

    def rejections(self) -> Iterator[StoredWarning]:
        for candidate, failures in zip(self.shortlist, self._failures, strict=True):
            if "too_long" in failures:
                message = "The query and this memory together are longer than the reranker reads."
                yield StoredWarning(code="pair_too_long", message=message, version=candidate.version)
            if "not_finite" in failures:
                message = "The reranker gave this memory a score that is not a finite number."
                yield StoredWarning(code="invalid_score", message=message, version=candidate.version)

    def _fates(self) -> dict[int, Fate]:
        fates = self.contest.rule.decide(self.contest.shortlist, self.contest.logits)
        waiting = {at for at, _ in self.contest.waiting}
        for at, failures in enumerate(self._failures):
            late = at in waiting or "out_of_time" in failures
            fates.setdefault(at, "unscored" if late else "rejected" if failures else "screened")
        return fates


def score(slates: Sequence[Slate], reranker: Reranker, deadline: float | None) -> bool:
    """Score round after round, the kinds taking turns within each. Return whether it ended in time."""
    while True:
        rounds = [[(slate, *pair) for pair in slate.contest.next_round()] for slate in slates]
        pairs = [pair for rank in zip_longest(*rounds) for pair in rank if pair]
        if not pairs:
            return True
        texts = [(slate.query, slate.shortlist[at].texts[text]) for slate, at, text in pairs]
        scores = reranker.score(texts, deadline)
        for (slate, at, text), result in zip(pairs, scores, strict=True):
            slate.record(at, text, result)
        if "out_of_time" in scores:
            return False
