"""How far a switch is, and how alike its two revisions are."""

from collections.abc import Sequence

import numpy as np

from recallq.fields import Record
from recallq.store import Store
from recallq.store.changes import Source
from recallq.store.revisions import Slot
from recallq.store.vectors import Parked
from worker.index.packing import unpack
from worker.models.embedder import Vectors
from worker.selection.shortlist import texts_of

_NEIGHBOURS = 10


class Progress(Record):
    active: Slot
    building: Slot | None
    previous: Slot | None
    memories: int
    embedded: int | None = None  # in the building revision
    parked: Sequence[Parked] = ()
    waiting_for: Sequence[str] = ()
    failing: bool = False  # whether a worker could not load the building profile
    stuck: bool = False  # whether only the operator can move the switch on
    agreement: float | None = None


def progress(store: Store) -> Progress:
    status = store.status()
    state, memories = status.state, status.memories
    now = Progress(active=state.active, building=state.building, previous=state.previous, memories=memories)
    if not (building := state.building):
        return now
    embedded = status.embedded[building.generation]
    left = 0 if building.generation == state.active.generation else memories - embedded
    parked = status.parked[building.generation] if left else 0
    unloaded = {
        name: report.errors.get(building.profile, "")
        for name, report in status.workers.items()
        if building.profile not in report.loaded
    }
    failing = any(unloaded.values())

    waiting_for = [f"{name} to load the models. {error}".strip(". ") for name, error in unloaded.items()]
    if left:
        has_bulk = any(report.queue == "bulk" for report in status.workers.values())
        waiting_for.append(
            f"{left:,} memories to be embedded" + ("" if has_bulk else " (no bulk worker runs)")
        )
        if not store.room.has("bulk"):
            waiting_for.append("room in Redis; raise its maxmemory, or run `recallq reembed drop-previous`")
    if not building.automatic:
        waiting_for.append("`recallq reembed activate`")
    return now.model_copy(
        update={
            "embedded": embedded,
            "parked": store.vectors.parked(building.generation) if parked else [],
            "waiting_for": waiting_for,
            "failing": failing,
            "stuck": failing or (left == parked and bool(parked or not building.automatic)),
        }
    )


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
