"""The memories that a job would miss because they have no vectors yet: embedding them, or warning of them."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recallq.outcomes import StoredWarning
from recallq.store.changes import Gaps, StoredMemory
from worker.index.packing import pack, unpack
from worker.jobs.scope_index import ScopeIndex, ScopeMemories
from worker.models.embedder import Embedder, Vectors
from worker.selection.memory_index import texts_of

MOST_FROM_BULK = 128  # A job embeds what was sent in bulk only while the scope's whole backlog is this small.
_MOST_NAMED = 10
_PAGE = 64
_PASS_CHARACTERS = 1024


class _Text(NamedTuple):
    stored: StoredMemory
    text: str
    is_last: bool


def embed_waiting(scope: ScopeMemories, versions: Sequence[int], embedder: Embedder, until: float) -> bool:
    """Embed these facts and skills for this index only, and return whether that is done.

    It stops at `until`, even within a memory, but not before it has done something.
    """
    wanted = [one for one in versions if one not in scope.indexed and one not in scope.unembeddable]
    for number, texts in enumerate(_passes(scope, wanted)):
        if number and time.monotonic() >= until:
            return False
        for text, row in zip(texts, embedder.embed_passages([one.text for one in texts]), strict=True):
            scope.partly_embedded.setdefault(text.stored.version, []).append(row)
            if text.is_last:
                _put(scope, text.stored, np.stack(scope.partly_embedded.pop(text.stored.version)))
    scope.partly_embedded.clear()
    return True


def _passes(scope: ScopeMemories, versions: list[int]) -> Iterator[list[_Text]]:
    """The texts that are still to embed, a short pass at a time."""
    while versions:
        page, count = scope.changes.memory_page(scope.source, versions[:_PAGE], unembedded=True)
        # What has expired, or gone, is not missed. The change log will name it, which takes it out again.
        scope.indexed.update(set(versions[:count]).difference(stored.version for stored in page))
        del versions[:count]
        texts: list[_Text] = []
        for stored in page:
            own = texts_of(stored.memory)
            for row in range(len(scope.partly_embedded.get(stored.version, ())), len(own)):
                if sum(len(one.text) for one in texts) + len(own[row]) > _PASS_CHARACTERS and texts:
                    yield texts
                    texts = []
                texts.append(_Text(stored, own[row], is_last=row == len(own) - 1))
        yield texts


def _put(scope: ScopeMemories, stored: StoredMemory, vectors: Vectors) -> None:
    if np.isfinite(vectors).all():
        # Rounded like a stored vector, so that the job comes out the same either way.
        scope.put(stored.version, stored.memory, unpack(pack(vectors), scope.width))
    else:
        scope.unembeddable.add(stored.version)


def warnings_about(backlogs: Sequence[tuple[ScopeIndex, Gaps]]) -> Iterator[StoredWarning]:
    """Name the first few parked memories, and count all the others that the indexes lack."""
    named = [version for _, gaps in backlogs for version in gaps.parked][:_MOST_NAMED]
    for version in named:
        message = "This memory could not be embedded, so it was not considered; see `recallq status`."
        yield StoredWarning(code="parked", message=message, version=version)
    lacking = sum(gaps.total - len(scope.indexed.intersection(gaps.waiting)) for scope, gaps in backlogs)
    if unseen := lacking - len(named):
        message = f"{unseen:,} memories have no vectors yet, and were not considered."
        yield StoredWarning(code="backlog", message=message)
