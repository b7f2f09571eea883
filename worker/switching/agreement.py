"""How alike two revisions are."""

import numpy as np

from recallq.store import Store
from recallq.store.changes import Source
from recallq.store.revisions import Slot
from worker.index.packing import unpack
from worker.models.embedder import Vectors
from worker.selection.memory_index import texts_of

_NEIGHBOURS = 10


def agreement(store: Store, first: Slot, second: Slot) -> float | None:
    """The share of a memory's nearest neighbours that both revisions name, over a sample of each scope."""
    shares = []
    for epoch, versions in store.revisions.sample(scopes=10, limit=300).items():
        old, new = (
            _first_vectors(store, Source(slot.generation, epoch), versions) for slot in (first, second)
        )
        common = sorted(old.keys() & new.keys())
        # In a small sample, a long list of neighbours would agree by chance.
        if count := min(_NEIGHBOURS, len(common) // 4):
            before, after = (_neighbours(np.stack([side[v] for v in common]), count) for side in (old, new))
            shares += [len(ours & theirs) / count for ours, theirs in zip(before, after, strict=True)]
    return round(float(np.mean(shares)), 3) if shares else None


def _first_vectors(store: Store, source: Source, versions: list[int]) -> dict[int, Vectors]:
    """Each memory's first vector: of a fact, a skill's description, or a document's first passage."""
    packed = {
        stored.version: (stored.vectors, len(texts_of(stored.memory)))
        for stored in store.changes.memories(source, versions)
    }
    for version, document in store.changes.documents(source, versions).items():
        if document and document.cuts:
            packed[version] = document.vectors, len(document.cuts)
    return {version: unpack(data, len(data) // (2 * rows))[0] for version, (data, rows) in packed.items()}


def _neighbours(vectors: Vectors, count: int) -> list[set[int]]:
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -np.inf)
    return [set(row) for row in np.argsort(-cosines, axis=1)[:, :count].tolist()]
