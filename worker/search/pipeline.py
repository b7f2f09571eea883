"""Passage search: cosine and BM25, their fusion, reranking, and the selector."""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from recallq import limits
from recallq.fields import Record
from recallq.outcomes import Outcome, StoredCandidate, StoredWarning
from recallq.requests import Search
from recallq.results import Fate
from worker.index.vectors import Hit, Index, Vectors, fuse
from worker.models.embedder import Embedder
from worker.models.lanes import OutOfTime
from worker.models.reranker import Reranker, Unscored
from worker.search.passages import Cut, context_of, with_context

_RANKING_DEPTH = 100  # unique passages from each of cosine and BM25
_QUERY_TOKENS = 256  # The most that the reranker reads; it reads them again for every passage.

_LATE = StoredWarning(code="deadline", message="The deadline came before every passage was scored.")
_NO_VECTOR = StoredWarning(
    code="invalid_vector", message="The query got no usable vector, so BM25 searched alone."
)
_SHORTENED = StoredWarning(
    code="message_shortened", message="The models read only the query's head and tail."
)
_NO_ROOM = StoredWarning(code="over_budget", message="The best passage alone is longer than max_tokens.")
_REJECTIONS = {
    "too_long": StoredWarning(
        code="pair_too_long", message="A passage and the query are too long for the reranker."
    ),
    "not_finite": StoredWarning(code="invalid_score", message="The reranker gave a passage no finite score."),
}


class SearchRule(Record):
    """A profile's `[search]` table: how many passages are reranked, and how relevance is made and cut."""

    rerank_depth: Annotated[int, Field(ge=1, le=limits.PASSAGES)] = 20
    bm25_weight: Annotated[float, Field(ge=0)] = 0.5
    logit_weight: Annotated[float, Field(ge=0)] = 0.03
    window: Annotated[float, Field(gt=0)] = 0.7


class _Passage(NamedTuple):
    context: str
    utf8: bytes  # One curly quote would double the size of a str.

    @property
    def text(self) -> str:
        return self.utf8.decode()


Ranking = list[Hit[_Passage]]


class PassageIndex:
    """One scope's passages. A passage's row is its position in its document."""

    def __init__(self) -> None:
        self._index = Index[_Passage](
            text_of=lambda passage: f"{passage.context}\n{passage.text}",
            size_of=lambda passage: sum(map(sys.getsizeof, (passage, *passage))),
        )

    def __len__(self) -> int:
        return len(self._index)

    @property
    def nbytes(self) -> int:
        return self._index.nbytes

    def put(
        self, version: int, title: str, tags: Sequence[str], cuts: Sequence[Cut], vectors: Vectors
    ) -> None:
        contexts = {headings: context_of(title, headings) for headings in {cut.headings for cut in cuts}}
        passages = [_Passage(contexts[cut.headings], cut.text.encode()) for cut in cuts]
        self._index.put(version, passages, vectors, tags)

    def drop(self, version: int) -> None:
        self._index.drop(version)

    def rankings(self, query: str, vector: Vectors, tags: Sequence[str]) -> tuple[Ranking, Ranking]:
        """The best passages by cosine and by BM25. Exact repeats stand as one row, the same in both."""
        firsts: dict[_Passage, Hit[_Passage]] = {}

        def unique(hits: Iterator[Hit[_Passage]]) -> Ranking:
            kept: dict[_Passage, Hit[_Passage]] = {}
            for hit in hits:
                if hit.item not in kept:
                    kept[hit.item] = firsts.setdefault(hit.item, hit)._replace(score=hit.score)
                if len(kept) == _RANKING_DEPTH:
                    break
            return list(kept.values())

        dense = unique(self._index.by_cosine(vector, tags))
        return dense, unique(self._index.by_bm25(query, tags, relative=True))


@dataclass
class _Candidate:
    hit: Hit[_Passage]
    dense_rank: int | None
    lexical_rank: int | None
    cosine: float | None
    relevance: float
    logit: float | None = None
    fate: Fate | None = None


def find(
    search: Search,
    index: PassageIndex,
    embedder: Embedder,
    reranker: Reranker,
    rule: SearchRule,
    deadline: float | None,
) -> Outcome:
    """Search one scope. The verdicts come best first by `relevance`, the selected ones before the rest."""
    if not search.query.strip() or not index:
        return Outcome(status="complete")

    started = time.perf_counter()
    query = embedder.tokens.head_and_tail(search.query, embedder.query_room)
    warnings = [] if query == search.query else [_SHORTENED]
    try:
        [vector] = embedder.embed_queries([query], deadline)
    except OutOfTime:
        return Outcome(status="expired", warnings=[_LATE])
    warnings += [] if np.isfinite(vector).all() else [_NO_VECTOR]

    embedded = time.perf_counter()
    candidates = _shortlist(*index.rankings(search.query, vector, search.tags), rule)

    shortlisted = time.perf_counter()
    if search.rerank:
        warnings += _rerank(candidates, search, embedder, reranker, rule, deadline)

    reranked = time.perf_counter()
    candidates.sort(key=lambda candidate: (candidate.fate is not None, -candidate.relevance))
    threshold = _select(candidates, search, embedder, rule)
    warnings += [_NO_ROOM] if candidates and candidates[0].fate == "over_limit" else []
    return Outcome(
        status="partial" if _LATE in warnings or _NO_VECTOR in warnings else "complete",
        verdicts=[_verdict(c, threshold) for c in candidates if search.explain or c.fate == "selected"],
        pairs_scored=sum(candidate.logit is not None for candidate in candidates),
        warnings=list(dict.fromkeys(warnings)),
        timings={
            "embed": 1000 * (embedded - started),
            "shortlist": 1000 * (shortlisted - embedded),
            "rerank": 1000 * (reranked - shortlisted),
        },
    )


def _shortlist(dense: Ranking, lexical: Ranking, rule: SearchRule) -> list[_Candidate]:
    """Ranks choose the candidates, and scores order them: only a score can show a lead or a falling away."""
    by_cosine, by_bm25 = (
        {hit.item: (rank, hit.score) for rank, hit in enumerate(ranking, 1)} for ranking in (dense, lexical)
    )
    # A passage that a full ranking left out scored no more than that ranking's last.
    least_cosine, least_bm25 = (r[-1].score if len(r) == _RANKING_DEPTH else 0 for r in (dense, lexical))
    candidates = []
    for hit in fuse(dense, lexical)[: limits.PASSAGES]:
        dense_rank, cosine = by_cosine.get(hit.item, (None, least_cosine))
        lexical_rank, bm25 = by_bm25.get(hit.item, (None, least_bm25))
        relevance = cosine + rule.bm25_weight * bm25
        candidates.append(
            _Candidate(hit, dense_rank, lexical_rank, cosine if dense_rank else None, relevance)
        )
    return sorted(candidates, key=lambda candidate: -candidate.relevance)


def _rerank(
    candidates: list[_Candidate],
    search: Search,
    embedder: Embedder,
    reranker: Reranker,
    rule: SearchRule,
    deadline: float | None,
) -> list[StoredWarning]:
    """Add each leading candidate's logit to its relevance, and return the warnings."""
    query = reranker.tokens.head_and_tail(search.query, min(reranker.spec.max_tokens // 4, _QUERY_TOKENS))
    warnings = [] if query == search.query else [_SHORTENED]
    depth = len(candidates) if search.exhaustive else max(rule.rerank_depth, search.limit)
    texts = [with_context(c.hit.item.context, c.hit.item.text, embedder) for c in candidates[:depth]]
    scores: list[float | Unscored] = reranker.score([(query, text) for text in texts], deadline)
    for candidate, score in zip(candidates, scores, strict=False):
        if isinstance(score, float):
            candidate.logit = score
        elif score == "out_of_time":
            warnings.append(_LATE)
        else:
            candidate.fate = "rejected"
            warnings.append(_REJECTIONS[score].model_copy(update={"version": candidate.hit.version}))
    for candidate in candidates[depth:]:
        candidate.fate = "screened"
    # Without a logit of its own, a passage keeps its place behind those that were scored before it.
    lowest = min((score for score in scores if isinstance(score, float)), default=0)
    for candidate in candidates:
        candidate.relevance += rule.logit_weight * (lowest if candidate.logit is None else candidate.logit)
    return warnings


def _select(candidates: list[_Candidate], search: Search, embedder: Embedder, rule: SearchRule) -> float:
    """Take a prefix of the undecided candidates, and return the relevance at which it had to end."""
    contenders = [candidate for candidate in candidates if candidate.fate is None]
    threshold = contenders[0].relevance - rule.window if contenders else 0
    tokens = 0
    for place, candidate in enumerate(contenders):
        if candidate.relevance < threshold:
            candidate.fate = "outside_window"
            continue
        if search.max_tokens and place < search.limit:
            tokens += embedder.tokens.count(candidate.hit.item.text)
        fits = place < search.limit and tokens <= (search.max_tokens or 0)
        candidate.fate = "selected" if fits else "over_limit"
    return threshold


def _verdict(candidate: _Candidate, threshold: float) -> StoredCandidate:
    assert candidate.fate is not None
    return StoredCandidate(
        version=candidate.hit.version,
        passage=candidate.hit.row,
        fate=candidate.fate,
        dense_rank=candidate.dense_rank,
        lexical_rank=candidate.lexical_rank,
        cosine=candidate.cosine,
        score=candidate.logit,
        relevance=candidate.relevance,
        threshold=threshold,
        pairs_scored=int(candidate.logit is not None),
        pairs_skipped=int(candidate.fate == "screened"),
    )
