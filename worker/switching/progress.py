"""How far a switch is, and what it waits for."""

from collections.abc import Sequence

from recallq.fields import Record
from recallq.store import Store
from recallq.store.revisions import Slot
from recallq.store.vectors import Parked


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
