"""The candidates that a scope's index offers a turn."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recallq.fields import Record
from recallq.requests import Turn
from recallq.results import Fate
from worker.index.vectors import Hit, Vectors
from worker.selection.memory_index import Entry, distinct, text_vector
from worker.selection.sentences import names_skill

_MOST_COPIES = 4
_MOST_LONG_FACTS = 12
_MOST_READ = 20  # times the size of the shortlist
_MOST_BY_BM25 = 8  # for each request


class ShortlistRule(Record):
    """The profile's `[shortlist]` table. The defaults are the Stem reranker's."""

    facts: Annotated[int, Field(ge=1, le=256)] = 24
    skills: Annotated[int, Field(ge=1, le=64)] = 4
    # With logit thresholds:
    bm25: bool = False
    skill_cosine: Literal["best_text", "centroid"] = "best_text"
    examples: Annotated[int, Field(ge=0, le=4)] = 4  # scored beside each skill's description
    # With a fitted relevance:
    reranked: Annotated[int, Field(ge=0, le=256)] = 24  # the most pairs of a kind
    rerank_from_cosine: float = 0.45
    answer_logit: float = 3.0  # of a clear answer, after which no more pairs are scored

    def size_for(self, turn: Turn) -> int:
        """Of the facts' shortlist, which has to hold more than the turn excludes or is to fill."""
        return max(self.facts, (turn.limit or 0) * turn.fill) + min(len(turn.exclude), 256)


@dataclass(slots=True, eq=False)
class Candidate:
    """A shortlisted memory, and what the steps of a turn find out about it."""

    version: int
    entry: Entry
    vector: Vectors
    text_vector: Vectors
    dense_rank: int | None = None
    lexical_rank: int | None = None
    cosine: float = 0.0
    logit: float | None = None
    pairs_scored: int = 0
    pairs_skipped: int = 0
    strength: float = -math.inf  # the logit, or the fitted log-odds
    bar: float = 0.0  # the least strength that is selected
    fate: Fate = "below_threshold"

    @property
    def passes(self) -> bool:
        return self.strength >= self.bar


def top(hits: Iterable[Hit[Entry]], size: int, message: str) -> list[Hit[Entry]]:
    """The first memories, each by its best row, without the manual skills that the message does not name."""
    usable = (hit for hit in hits if not (name := hit.item.manual_name) or names_skill(message, name))
    return list(islice(_few_of_each(islice(distinct(usable), _MOST_READ * size)), size))


def _few_of_each(hits: Iterable[Hit[Entry]]) -> Iterator[Hit[Entry]]:
    """Neither one text that was stored under many ids, nor long facts, may fill the shortlist."""
    copies: dict[tuple[str, ...], int] = {}
    long_facts = 0
    for hit in hits:
        entry = hit.item
        count = copies[entry.texts] = copies.get(entry.texts, 0) + 1
        is_long = len(entry.whole) > len(entry.texts[0])
        long_facts += is_long
        if count <= _MOST_COPIES and not (is_long and long_facts > _MOST_LONG_FACTS):
            yield hit


def merged(
    nearest: Sequence[list[Hit[Entry]]], matching: Sequence[list[Hit[Entry]]], size: int
) -> list[Candidate]:
    """Take from each request's rankings in turn, so that no request crowds another's best out."""
    rankings = [*nearest, *(ranking[:_MOST_BY_BM25] for ranking in matching)]
    hits = islice(distinct(filter(None, chain.from_iterable(zip_longest(*rankings)))), size)
    dense, lexical = _best_ranks(nearest), _best_ranks(matching)
    return [
        Candidate(version, entry, row, text_vector(entry, row), dense.get(version), lexical.get(version))
        for version, _, entry, _, row in hits
    ]


def vectors_of(candidates: Sequence[Candidate]) -> Vectors:
    return np.array([candidate.vector for candidate in candidates])


def text_vectors_of(candidates: Sequence[Candidate]) -> Vectors:
    return np.array([candidate.text_vector for candidate in candidates])


def _best_ranks(rankings: Sequence[list[Hit[Entry]]]) -> dict[int, int]:
    ranks = ((rank, hit.version) for ranking in rankings for rank, hit in enumerate(ranking, 1))
    return {version: rank for rank, version in sorted(ranks, reverse=True)}
