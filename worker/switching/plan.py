"""What a switch to another profile will cost."""

import math
import time
from itertools import chain

from recallq.errors import Conflict
from recallq.fields import Record
from recallq.store import Store
from recallq.store.changes import Source
from recallq.store.status import DeploymentStatus
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.profile import Profile
from worker.selection.memory_index import texts_of

_PROSE = "Take a verified backup before you apply the migration, and tell the team when it has finished. "
_TIMED_TEXTS = 48
_BYTES_A_TOKEN = 4
_PASSAGE_FILL = 0.7  # of the room that a passage has, on average
_BYTES_A_ROW = 120  # Redis's own, around a vector or a cut
_ALLOCATOR_SLACK = 1.17


class Plan(Record):
    """`seconds` assumes that the bulk workers' lanes are as fast as this machine's, and otherwise idle."""

    profile: str
    revision: str
    memories: int
    seconds: float
    bytes_needed: int
    bytes_free: int | None
    replaces_previous: str | None  # the name of the profile that there will no longer be a rollback to
    drops_vectors: bool  # whether its vectors go with it

    def require_room(self) -> None:
        if self.bytes_free is not None and self.bytes_needed > max(self.bytes_free, 0):
            raise Conflict(
                f"the new vectors need about {self.bytes_needed / 1e6:,.1f} MB, "
                f"and Redis can spare {max(self.bytes_free, 0) / 1e6:,.1f} MB; "
                "raise its maxmemory, or run `recallq reembed drop-previous`"
            )


def plan(store: Store, profile: Profile, lanes: Lanes) -> Plan:
    """Load and run the resolved profile's models, and estimate from a sample of the memories."""
    embedder = Embedder(profile.embedder, lanes)
    for spec in filter(None, (profile.reranker, profile.passage_reranker)):
        Reranker(spec, lanes).score([("What comes first?", _PROSE)])
    status = store.status()
    state = status.state
    is_live = any(slot.revision == profile.revision for slot in state.live)
    seconds, size = (0.0, 0.0) if is_live else _estimate(store, status, embedder)
    bulk_lanes = sum(report.lanes for report in status.workers.values() if report.queue == "bulk")
    stays = not state.previous or profile.id in (state.previous.profile, state.active.profile)
    leaving = None if stays else state.previous
    return Plan(
        profile=profile.name,
        revision=profile.revision,
        memories=0 if is_live else status.memories,
        seconds=round(seconds * lanes.count / (bulk_lanes or lanes.count), 1),
        bytes_needed=math.ceil(size),
        bytes_free=store.room.spare_bytes("bulk"),
        replaces_previous=leaving.name if leaving else None,
        drops_vectors=bool(leaving and leaving.revision not in (state.active.revision, profile.revision)),
    )


def _estimate(store: Store, status: DeploymentStatus, embedder: Embedder) -> tuple[float, float]:
    """Seconds on this machine, and bytes in Redis."""
    vector_bytes = 2 * embedder.width * _ALLOCATOR_SLACK + _BYTES_A_ROW
    generation = status.state.active.generation
    sample = [
        texts_of(stored.memory)
        for epoch, versions in store.revisions.sample(scopes=20, limit=50).items()
        for stored in store.changes.memories(Source(generation, epoch), versions, unembedded=True)
    ] or [[_PROSE]]
    texts = list(chain(*sample))
    rows = (status.memories - status.documents) * len(texts) / len(sample)
    seconds = rows * _seconds_a_text(embedder, texts[:: math.ceil(len(texts) / _TIMED_TEXTS)])
    size = rows * vector_bytes
    if text_bytes := status.document_bytes:
        passage_bytes = int(min(embedder.passage_room, 384) * _PASSAGE_FILL * _BYTES_A_TOKEN)
        passages = max(status.documents, text_bytes / passage_bytes)
        seconds += passages * _seconds_a_text(embedder, [(_PROSE * 99)[: int(text_bytes / passages)]] * 8)
        size += passages * (vector_bytes + 3 * _BYTES_A_ROW) + text_bytes * _ALLOCATOR_SLACK
    return seconds, size


def _seconds_a_text(embedder: Embedder, texts: list[str]) -> float:
    started = time.perf_counter()
    embedder.embed_passages(texts)
    return (time.perf_counter() - started) / len(texts)
