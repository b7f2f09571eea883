"""Wake-ups of the `embed` and `bulk` queues: a slice for each live revision in turn."""

from recallq.store.leases import Lease
from worker.jobs.embedding import embed_slice
from worker.runtime.app import app
from worker.runtime.process import WorkerProcess


@app.task(name="recallq.wake_embed", shared=False)
def wake_embed() -> None:
    WorkerProcess.current.drain(embed_next_slices)


@app.task(name="recallq.wake_bulk", shared=False)
def wake_bulk() -> None:
    WorkerProcess.current.drain(embed_next_slices)


def embed_next_slices(process: WorkerProcess) -> bool:
    store, embedders, worked = process.store, process.models.embedders, False
    state = store.revisions.state()
    for generation, slot in {
        slot.generation: slot for slot in state.live if slot.profile in embedders
    }.items():
        if process.queue == "bulk":
            worked |= store.vectors.backfill(generation)
        with process.leases.holding(Lease(process.queue, generation)) as lease:
            worked |= embed_slice(store, lease, embedders[slot.profile], process.paces[slot.revision])
    if worked and state.building:
        store.revisions.activate_if_ready()
    return worked
