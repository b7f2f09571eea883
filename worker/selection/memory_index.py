"""A scope's facts and skills in a worker's memory: what is embedded of each, and how it is kept."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recallq.memories import Fact, Skill
from worker.index.terms import Language
from worker.index.vectors import Hit, Index, Vectors, fuse
from worker.selection.sentences import fact_parts, names_skill

_EXAMPLES_WEIGHT = 1.5  # of the direction of a fact's examples, against that of its text


class Entry(NamedTuple):
    """One row: a fact, a part of a long fact, or a skill."""

    id: str
    texts: tuple[str, ...]  # what the reranker may read; a skill's description comes before its examples
    created: float
    sensitive: bool = False
    whole: str = ""  # of a fact: its text
    manual_name: str = ""  # of a manual skill: its name
    text_vector: NDArray[np.float16] | None = None  # of a fact whose row is blended with its examples

    def text(self) -> str:
        return self.texts[0]

    def all_texts(self) -> str:
        return "\n".join(self.texts)

    def nbytes(self) -> int:
        # The parts of a long fact share its whole text, which is about as large as they are together.
        texts = sum(map(sys.getsizeof, self.texts)) * (1 if self.whole in ("", self.texts[0]) else 2)
        return texts + sum(map(sys.getsizeof, (self, self.id, self.texts, self.created, self.text_vector)))


class Found(NamedTuple):
    """A fact or a skill that a search found. `text` is its best part, and `bm25` is relative."""

    version: int
    kind: Literal["fact", "skill"]
    text: str
    cosine: float
    bm25: float
    sensitive: bool
    manual: bool  # and not named by the query


def texts_of(memory: Fact | Skill) -> list[str]:
    """What is embedded: a fact's text, in parts if it is long, or a skill's description; then examples."""
    if isinstance(memory, Fact):
        return [*fact_parts(memory.text), *memory.examples]
    return [f"{memory.name}\n{text}" for text in (memory.description, *memory.examples)]


def unit(vectors: Vectors) -> Vectors:
    """Each row at length 1. A row of zeros stays so."""
    scaled: Vectors = vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-9)[..., None]
    return scaled


def text_vector(entry: Entry, row: Vectors) -> Vectors:
    """The vector of a fact's text alone. Facts that say the same may well have different examples."""
    return row if entry.text_vector is None else entry.text_vector.astype(np.float32)


def distinct(hits: Iterable[Hit[Entry]]) -> Iterator[Hit[Entry]]:
    """Each memory once, by the first of its rows."""
    seen = set()
    for hit in hits:
        if hit.version not in seen:
            seen.add(hit.version)
            yield hit


class MemoryIndex:
    def __init__(self) -> None:
        self.facts = Index(Entry.text, Entry.nbytes)
        self.pinned = Index(Entry.text, Entry.nbytes)  # They are in every selection, so turns skip them.
        self.skills = Index(Entry.all_texts, Entry.nbytes)  # a row for each, at the centroid of its texts
        self.skill_texts = Index(Entry.text, lambda _: 0)  # Its rows share their skill's entry.

    @classmethod
    def joined(cls, indexes: Iterable["MemoryIndex"]) -> "MemoryIndex":
        """Several scopes as one, for reading before the next write to any of them."""
        view, parts = cls(), zip(*(index._parts for index in indexes), strict=True)
        view.facts, view.pinned, view.skills, view.skill_texts = map(Index.joined, parts)
        return view

    @property
    def _parts(self) -> tuple[Index[Entry], ...]:
        return self.facts, self.pinned, self.skills, self.skill_texts

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._parts)

    def __contains__(self, version: int) -> bool:
        return any(version in part for part in self._parts)

    def put(self, version: int, memory: Fact | Skill, vectors: Vectors) -> None:
        """Index a memory by the vectors of `texts_of(memory)`. A retired fact is left out."""
        created = memory.created_at.timestamp() if memory.created_at else 0.0
        expires = memory.expires_at.timestamp() if memory.expires_at else math.inf
        if isinstance(memory, Skill):
            entry = Entry(
                memory.id, tuple(texts_of(memory)), created, manual_name=memory.name * memory.manual
            )
            self.skill_texts.put(version, [entry] * len(vectors), vectors, memory.tags, expires)
            self.skills.put(version, [entry], unit(vectors.sum(0, keepdims=True)), memory.tags, expires)
        elif not memory.replaced_by:
            rows = texts = vectors[: len(vectors) - len(memory.examples)]
            if memory.examples:
                rows = unit(texts + _EXAMPLES_WEIGHT * unit(vectors[len(texts) :].sum(0)))
            # A long fact from store format 1 has one vector, of its start, until it is embedded again.
            entries = [
                Entry(
                    memory.id,
                    (part,),
                    created,
                    memory.sensitive,
                    memory.text,
                    "",
                    own.astype(np.float16) if memory.examples else None,
                )
                for part, own in zip(fact_parts(memory.text), texts, strict=False)
            ]
            (self.pinned if memory.pinned else self.facts).put(version, entries, rows, memory.tags, expires)

    def drop(self, version: int) -> None:
        for part in self._parts:
            part.drop(version)

    def prepare(self, until: float, language: Language = "english") -> bool:
        """Do what a first query would have to, until that time. Returns whether all is done."""
        return all(part.prepare(until, language) for part in (self.facts, self.pinned, self.skills))

    def search(
        self, text: str, vector: Vectors, tags: Sequence[str], limit: int, language: Language = "english"
    ) -> Iterator[Found]:
        """Up to `limit` facts and as many skills, each kind best first by cosine fused with BM25."""
        for index in (Index.joined([self.facts, self.pinned]), self.skills):
            nearest = list(islice(distinct(index.by_cosine(vector, tags)), limit))
            matching = list(
                islice(distinct(index.by_bm25(text, tags, language=language, relative=True)), limit)
            )
            bm25 = {hit.version: hit.score for hit in matching}
            for hit in islice(distinct(fuse(nearest, matching)), limit):
                entry = hit.item
                yield Found(
                    version=hit.version,
                    kind="skill" if index is self.skills else "fact",
                    text=entry.text(),
                    cosine=float(hit.vector @ vector),
                    bm25=bm25.get(hit.version, 0.0),
                    sensitive=entry.sensitive,
                    manual=bool(entry.manual_name) and not names_skill(text, entry.manual_name),
                )
