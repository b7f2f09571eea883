"""A job of the search queue: bring its scopes' indexes up to date, then search them or find duplicates."""

import time
from collections.abc import Iterable

from recallq.outcomes import Outcome
from recallq.requests import Search
from recallq.store.changes import Log
from worker.jobs import preparation
from worker.jobs.duplicates import DuplicateSearch
from worker.jobs.preparation import Claim, NotReady, prepare
from worker.jobs.scope_index import ScopeMemories
from worker.models.embedder import Vectors
from worker.search.pipeline import find
from worker.selection.memory_index import Found, MemoryIndex

_MOST_FOUND = 100  # facts, and as many skills


def run_search(claim: Claim) -> Outcome:
    """Raises `NotReady` while an index is loading."""
    search = Search.model_validate_json(claim.job.request)
    logs: set[Log] = {"passages" if kind == "document" else "memories" for kind in search.kinds}
    prepared = prepare(claim, sorted(logs))
    profile, embedder, reranker = claim.loaded

    def memories(query: str, vector: Vectors) -> Iterable[Found]:
        index = MemoryIndex.joined(prepared.memories.values() or [MemoryIndex()])
        return index.search(query, vector, search.tags, _MOST_FOUND, profile.language)

    outcome = find(
        search,
        prepared.passages,
        memories,
        embedder,
        reranker,
        profile.search,
        prepared.deadline,
        profile.language,
    )
    return prepared.completed(outcome, explained=search.explain)


def find_duplicates(claim: Claim) -> Outcome:
    """Raises `NotReady` while the index is loading, and until all its facts have been compared."""
    job, prepared = claim.job, prepare(claim, ["memories"])
    if not job.scopes or any(warning.code == "backlog" for warning in prepared.warnings):
        return prepared.completed(Outcome(status="complete"))  # The caller raises on a backlog.
    scope = claim.cache.get(ScopeMemories, job.revision, job.scopes[0].source, claim.loaded.embedder.width)
    search = scope.duplicate_search
    if search is None or search.last_version < job.last_version:
        search = scope.duplicate_search = DuplicateSearch(scope.index, job.last_version)
    if not search.advance(until=time.monotonic() + preparation.STEP_SECONDS):
        raise NotReady
    scope.duplicate_search = None
    return prepared.completed(Outcome(status="complete", groups=search.groups))
