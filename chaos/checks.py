"""What Redis and the logs must hold, and must not."""

from collections.abc import Sequence

import numpy as np

from chaos.cluster import Cluster
from chaos.scopes import Scope
from chaos.texts import markers_in
from chaos.violations import eventually, require
from recallq import Document
from recallq.store.changes import Source
from tests.conftest import PERMANENT
from worker.index.packing import unpack
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.search.passages import Cut, cut_document, embedded_text
from worker.selection.shortlist import texts_of
from worker.switching.recorded import profile_in

_TOLERANCE = 1e-3  # float16's rounding, and a batch's padding

# A vector holds no marker, so it is traced by its version. In Lua, because writes go on meanwhile.
_ORPHANS = """
local orphans = {}
for _, key in ipairs(redis.call('KEYS', 'recallq:r:*')) do
  local epoch, part, version = key:match('^recallq:r:%d+:(%x+):(%a+):?(%d*)$')
  local versions = (part == 'vectors' or part == 'documents') and redis.call('HKEYS', key) or { version }
  for _, version in ipairs(versions) do
    if version ~= '' and redis.call('HEXISTS', 'recallq:s:' .. epoch .. ':records', version) == 0
      and not redis.call('ZSCORE', 'recallq:s:' .. epoch .. ':documents', version) then
      table.insert(orphans, key)
    end
  end
end
return orphans
"""


def check_running(cluster: Cluster, scopes: Sequence[Scope]) -> None:
    """What holds at every moment."""
    gone = set[str]().union(*(scope.gone for scope in scopes))
    holding = [key for key, value in cluster.server.dump().items() if markers_in((key, value)) & gone]
    require(not holding, "forgotten", f"text is left in {holding}")
    orphans = cluster.server.redis.eval(_ORPHANS, 0)
    require(not orphans, "forgotten", f"vectors are left in {orphans}")
    require(not (parked := cluster.store.vectors.parked()), "acknowledged", f"good input is parked: {parked}")
    for worker in cluster.deployment.workers:
        require(not markers_in(worker.log), "logs", f"a {worker.queue} worker logged a user's text")


def check_settled(cluster: Cluster, scopes: Sequence[Scope]) -> int:
    """What holds once the traffic has stopped. Returns how many vectors it checked."""
    store = cluster.store
    eventually("empty queues", lambda: not any(_backlogs(cluster)))
    for scope in scopes:
        scope.compare()
        require(scope.collect(), "turns", f"{scope.name} has a pending turn that is in no queue")
    check_running(cluster, scopes)
    status, compared = store.status(), 0
    total = sum(len(scope.memories) for scope in scopes)
    require(status.memories == total, "counts", f"{total} memories are counted as {status.memories}")
    for slot in status.state.live:
        embedder = Embedder(profile_in(store, slot).embedder, Lanes(1))
        compared += sum(_check_vectors(cluster, scope, slot.generation, embedder) for scope in scopes)
        embedded = status.embedded[slot.generation]
        require(embedded == total, "counts", f"{embedded} of {total} are counted as embedded in {slot.name}")
    return compared


def _backlogs(cluster: Cluster) -> list[int]:
    return [queue.backlog for queue in cluster.store.status().queues.values()]


def _check_vectors(cluster: Cluster, scope: Scope, generation: str, embedder: Embedder) -> int:
    """Compare what an index would load with a fresh embedding of the model's text."""
    if not scope.memories:
        return 0
    changes, compared = cluster.store.changes, 0
    source = Source(generation, cluster.server.redis.hget("recallq:epochs", scope.name).decode())
    versions = list(changes.versions(source, "memories"))
    packed = {stored.memory.id: stored.vectors for stored in changes.memories(source, versions)}
    documents = {
        stored.fields["id"]: stored for stored in changes.documents(source, versions).values() if stored
    }
    packed |= {id: stored.vectors for id, stored in documents.items()}
    for id, memory in scope.memories.items():
        name = f"{id} of {scope.name} in generation {generation}"
        require(id in packed, "acknowledged", f"{name} was never embedded")
        if isinstance(memory, Document):
            cuts = cut_document(memory, embedder)
            stored_cuts = list(map(Cut.model_validate_json, documents[id].cuts))
            require(stored_cuts == cuts, "vectors", f"{name} has other passages than its text")
            texts = [embedded_text(memory.title, cut, embedder) for cut in cuts]
        else:
            texts = texts_of(memory)
        vectors, fresh = unpack(packed[id], embedder.width), embedder.embed_passages(texts)
        same = vectors.shape == fresh.shape and np.allclose(vectors, fresh, atol=_TOLERANCE)
        require(same, "vectors", f"{name} has vectors of another text or revision")
        compared += len(texts)
    return compared


def check_erased(cluster: Cluster, scopes: Sequence[Scope]) -> None:
    """Erase every scope. No text may be left, and no key that would stay for ever."""
    for scope in scopes:
        cluster.deployment.client.erase(scope.name)
    cluster.store.revisions.finish_dropping()
    for key, value in cluster.server.dump().items():
        require(not markers_in((key, value)), "forgotten", f"text is left in {key}")
        leaked = cluster.server.redis.ttl(key) == -1 and not PERMANENT.fullmatch(key)
        require(not leaked, "counts", f"{key} has leaked")
