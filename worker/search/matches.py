"""The passages, facts and skills that a search ranks, scored by cosine and BM25."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from recallq import limits
from recallq.outcomes import StoredCandidate
from recallq.results import Fate
from worker.search.passage_index import RANKING_DEPTH, Ranking
from worker.search.rule import SearchRule


class FoundMemory(Protocol):
    """A fact or a skill, as the index of a scope's memories finds it."""

    @property
    def version(self) -> int: ...
    @property
    def kind(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def cosine(self) -> float: ...
    @property
    def bm25(self) -> float: ...
    @property
    def sensitive(self) -> bool: ...
    @property
    def manual(self) -> bool: ...


@dataclass
class Match:
    """A candidate on its way through a search."""

    version: int
    text: str
    relevance: float
    cosine: float | None
    passage: int | None = None
    context: str = ""
    table_header: str = ""
    dense_rank: int | None = None
    lexical_rank: int | None = None
    logit: float | None = None
    threshold: float | None = None
    fate: Fate | None = None

    def stored(self) -> StoredCandidate:
        assert self.fate is not None
        return StoredCandidate(
            version=self.version,
            passage=self.passage,
            fate=self.fate,
            dense_rank=self.dense_rank,
            lexical_rank=self.lexical_rank,
            cosine=self.cosine,
            score=self.logit,
            relevance=self.relevance,
            threshold=self.threshold,
            pairs_scored=int(self.logit is not None),
            pairs_skipped=int(self.logit is None),
        )


def of_passages(dense: Ranking, lexical: Ranking, rule: SearchRule) -> list[Match]:
    """Scores order them, not ranks: only a score shows how far one passage leads another."""
    by_cosine, by_bm25 = (
        {hit.item: (rank, hit.score) for rank, hit in enumerate(ranking, 1)} for ranking in (dense, lexical)
    )
    # A passage that a full ranking left out scored no more than that ranking's last.
    least_cosine, least_bm25 = (r[-1].score if len(r) == RANKING_DEPTH else 0 for r in (dense, lexical))
    matches = []
    for passage, hit in {hit.item: hit for hit in (*dense, *lexical)}.items():
        dense_rank, cosine = by_cosine.get(passage, (None, least_cosine))
        lexical_rank, bm25 = by_bm25.get(passage, (None, least_bm25))
        matches.append(
            Match(
                hit.version,
                passage.text,
                relevance=cosine + rule.bm25_weight * bm25,
                cosine=cosine if dense_rank else None,
                passage=hit.row,
                context=passage.full_context,
                table_header=passage.table_header,
                dense_rank=dense_rank,
                lexical_rank=lexical_rank,
            )
        )
    return _best(matches)


def of_memories(found: Iterable[FoundMemory], rule: SearchRule) -> list[Match]:
    matches = []
    for one in found:
        cosine = one.cosine if math.isfinite(one.cosine) else None
        matches.append(Match(one.version, one.text, (cosine or 0) + rule.bm25_weight * one.bm25, cosine))
    return _best(matches)


def _best(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: -match.relevance)[: limits.PASSAGES]
