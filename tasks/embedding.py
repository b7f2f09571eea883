"""Wake-ups of the `embed` and `bulk` queues: a slice for each live revision in turn."""

from recallq.store.leases import Lease
from worker.app import app
from worker.embedding import embed_slice
from worker.node import Node


@app.task(name="recallq.wake_embed", shared=False)
def wake_embed() -> None:
    Node.current.drain(embed_next_slices)


@app.task(name="recallq.wake_bulk", shared=False)
def wake_bulk() -> None:
    Node.current.drain(embed_next_slices)


def embed_next_slices(node: Node) -> bool:
    store, embedders, worked = node.store, node.residents.embedders, False
    state = store.revisions.state()
    for generation, slot in {
        slot.generation: slot for slot in state.live if slot.profile in embedders
    }.items():
        if node.queue == "bulk":
            worked |= store.vectors.backfill(generation)
        with node.holder.holding(Lease(node.queue, generation)) as lease:
            worked |= embed_slice(store, lease, embedders[slot.profile], node.paces[slot.revision])
    if worked and state.building:
        store.revisions.activate_if_ready()
    return worked
