"""A scope's facts and skills, indexed, and the candidates that they offer a query."""

import heapq
import math
import sys
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from recallq.fields import Record
from recallq.memories import Fact, Skill
from worker.index.vectors import Hit, Index, Vectors, fuse
from worker.selection.rule import KINDS, Kind, Signals


class ShortlistRule(Record):
    """The profile's `[shortlist]` table. The defaults are the Stem reranker's."""

    facts: Annotated[int, Field(ge=1, le=256)] = 24
    bm25: bool = False
    skills: Annotated[int, Field(ge=1, le=64)] = 4
    skill_cosine: Literal["best_text", "centroid"] = "best_text"
    examples: Annotated[int, Field(ge=0, le=4)] = 4  # scored beside each skill's description


class Shortlisted(NamedTuple):
    version: int
    texts: tuple[str, ...]  # the reranker's side of each pair, in the order of `signals.text_cosines`
    signals: Signals
    dense_rank: int | None
    lexical_rank: int | None = None


class _Entry(NamedTuple):
    texts: tuple[str, ...]
    sensitive: bool = False

    def text(self) -> str:
        return self.texts[0]

    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, (self, self.texts, *self.texts)))


def texts_of(memory: Fact | Skill) -> list[str]:
    """What is embedded and scored: a fact's text, or a skill's description and then its examples."""
    if isinstance(memory, Fact):
        return [memory.text]
    return [f"{memory.name}\n{text}" for text in (memory.description, *memory.examples)]


class MemoryIndex:
    def __init__(self) -> None:
        self._facts = Index(_Entry.text, _Entry.nbytes)
        self._centroids = Index(_Entry.text, _Entry.nbytes)
        self._skill_texts = Index(_Entry.text, lambda _: 0)  # Its rows share their centroid's entry.

    @property
    def nbytes(self) -> int:
        return self._facts.nbytes + self._skill_texts.nbytes + self._centroids.nbytes

    @property
    def kinds(self) -> list[Kind]:
        """Those of which it holds any."""
        sizes = (len(self._facts), len(self._centroids))
        return [kind for kind, size in zip(KINDS, sizes, strict=True) if size]

    def put(self, version: int, memory: Fact | Skill, vectors: Vectors) -> None:
        """Index a memory by the vectors of `texts_of(memory)`. Pinned facts are selected without a score."""
        texts = tuple(texts_of(memory))
        if isinstance(memory, Skill):
            entry, total = _Entry(texts), vectors.sum(axis=0, keepdims=True)
            self._skill_texts.put(version, [entry] * len(texts), vectors, memory.tags)
            self._centroids.put(version, [entry], total / (np.linalg.norm(total) or 1), memory.tags)
        elif not memory.pinned:
            self._facts.put(version, [_Entry(texts, memory.sensitive)], vectors, memory.tags)

    def drop(self, version: int) -> None:
        for index in (self._facts, self._skill_texts, self._centroids):
            index.drop(version)

    def closeness(self, vector: Vectors, tags: Sequence[str]) -> float:
        """The cosine of the nearest text of either kind."""
        hits = self._facts.nearest(vector, 1, tags) + self._skill_texts.nearest(vector, 1, tags)
        return max((hit.score for hit in hits), default=0.0)

    def facts(
        self, text: str, vector: Vectors, tags: Sequence[str], rule: ShortlistRule
    ) -> list[Shortlisted]:
        """The nearest facts, fused with the best BM25 matches if the rule says so."""
        nearest = self._facts.nearest(vector, rule.facts, tags)
        matching = self._facts.matching(text, rule.facts, tags) if rule.bm25 else []
        dense = {hit.version: (rank, hit.score) for rank, hit in enumerate(nearest, 1)}
        lexical = {hit.version: (rank, math.log1p(hit.score)) for rank, hit in enumerate(matching, 1)}
        shortlist = []
        for hit in fuse(nearest, matching)[: rule.facts]:
            dense_rank, cosine = dense.get(hit.version, (None, None))
            lexical_rank, match = lexical.get(hit.version, (None, 0.0))
            if cosine is None:
                cosine = float(np.vecdot(self._facts.vectors(hit.version)[0], vector))
            signals = Signals(cosine, match, (cosine,), sensitive=hit.item.sensitive)
            shortlist.append(Shortlisted(hit.version, hit.item.texts, signals, dense_rank, lexical_rank))
        return shortlist

    def skills(self, vector: Vectors, tags: Sequence[str], rule: ShortlistRule) -> list[Shortlisted]:
        """The nearest skills, each with the texts that it is to be scored on."""
        index = self._centroids if rule.skill_cosine == "centroid" else self._skill_texts
        best: dict[int, Hit[_Entry]] = {}
        for hit in index.by_cosine(vector, tags):
            best.setdefault(hit.version, hit)
            if len(best) == rule.skills:
                break
        shortlist = []
        for rank, hit in enumerate(best.values(), 1):
            cosines = np.vecdot(self._skill_texts.vectors(hit.version), vector).tolist()
            rows = _scored_rows(cosines, rule.examples)
            signals = Signals(
                hit.score, 0.0, tuple(cosines[row] for row in rows), has_examples=len(cosines) > 1
            )
            shortlist.append(
                Shortlisted(hit.version, tuple(hit.item.texts[row] for row in rows), signals, rank)
            )
        return shortlist


def _scored_rows(cosines: Sequence[float], examples: int) -> list[int]:
    """The rows of a skill's description and of its nearest examples, nearest first."""
    nearest = heapq.nlargest(examples, range(1, len(cosines)), key=cosines.__getitem__)
    return sorted([0, *nearest], key=lambda row: -cosines[row])
