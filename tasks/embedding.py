"""Wake-ups of the `embed` and `bulk` queues: a slice for each live revision in turn."""

from recallq.store.leases import Lease
from worker.jobs.embedding import embed_slice
from worker.runtime.app import WorkerTask
from worker.runtime.process import WorkerProcess


def wake_embed(task: WorkerTask) -> None:
    task.process.drain(embed_next_slices)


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
