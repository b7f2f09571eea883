"""One slice of embedding work: facts, skills, and windows of documents, embedded together."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import structlog

from recallq.store import Store
from recallq.store.leases import Lease
from recallq.store.records import digest
from recallq.store.vectors import ClaimedDocument, ClaimedMemory
from worker.index.packing import pack
from worker.models.embedder import Embedder, Vectors
from worker.search import passages
from worker.selection.memory_index import texts_of

log = structlog.get_logger()

_NO_VECTOR = "the embedder gave NaN or a zero vector"


class Pace:
    """Sizes each slice from the last, so that one takes about the same time on any model and machine."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.size = 2048  # bytes

    def record(self, size: int, seconds: float) -> None:
        self.size = int(max(512, min(size / seconds * self._seconds, 4 * self.size, 128 * 1024)))


class _Window:
    """A document's next window, with as many of its unembedded passages as the slice has room for."""

    def __init__(self, store: Store, lease: Lease, document: ClaimedDocument, embedder: Embedder, room: int):
        self.document = document
        cursor = passages.Cursor.model_validate_json(document.cursor or "{}")
        last = document.first + len(document.window) >= document.length
        cuts, self._next = passages.cut_window(document.window, cursor, document.title, embedder, last=last)
        texts = [passages.embedded_text(document.title, cut, embedder) for cut in cuts]
        self._cuts = [(digest(text), cut.model_dump_json()) for text, cut in zip(texts, cuts, strict=True)]
        by_digest = {digest(text): text for text in texts}
        missing = store.vectors.missing(lease, document, list(by_digest))
        self.texts: dict[str, str] = {}
        for name in missing:
            if room > 0:
                self.texts[name] = by_digest[name]
                room -= len(by_digest[name])
        self._whole = len(self.texts) == len(missing)

    def save(self, store: Store, lease: Lease, vectors: Vectors) -> None:
        packed = dict(zip(self.texts, map(pack, vectors), strict=True))
        next_window = (self._next.byte, self._next.model_dump_json()) if self._next else None
        store.vectors.save_passages(
            lease, self.document, packed, self._cuts if self._whole else None, next_window
        )


def embed_slice(store: Store, lease: Lease, embedder: Embedder, pace: Pace) -> bool:
    """Claim, embed and commit one slice. Returns whether there was any work."""
    started = time.perf_counter()
    claimed = store.vectors.claim(lease, pace.size, passages.WINDOW_BYTES)
    if not claimed:
        return False
    memories = [item for item in claimed if isinstance(item, ClaimedMemory)]
    windows = [
        _Window(store, lease, item, embedder, pace.size)
        for item in claimed
        if isinstance(item, ClaimedDocument)
    ]
    groups = [texts_of(item.memory) for item in memories] + [
        list(window.texts.values()) for window in windows
    ]
    vectors = embed_groups(embedder, groups)

    usable = []
    for item, rows in zip(memories, islice(vectors, len(memories)), strict=True):
        if rows is None:
            store.vectors.park(lease, item, _NO_VECTOR)
        else:
            usable.append((item, pack(rows)))
    store.vectors.save(lease, usable)
    for window, rows in zip(windows, vectors, strict=True):
        if rows is None:
            store.vectors.park(lease, window.document, _NO_VECTOR)
        else:
            window.save(store, lease, rows)

    seconds = time.perf_counter() - started
    passage_bytes = sum(len(text) for window in windows for text in window.texts.values())
    pace.record(sum(item.size for item in memories) + passage_bytes, seconds)
    log.debug("slice_embedded", memories=len(claimed), texts=sum(map(len, groups)), seconds=round(seconds, 3))
    return True


def embed_groups(embedder: Embedder, groups: Sequence[Sequence[str]]) -> Iterator[Vectors | None]:
    """Embed all the texts in one go, and give each group's rows, or None if any is unusable."""
    vectors = embedder.embed_passages([text for group in groups for text in group])
    parts = np.split(vectors, np.cumsum([len(group) for group in groups])[:-1])
    return (rows if np.isfinite(rows).all() else None for rows in parts)
