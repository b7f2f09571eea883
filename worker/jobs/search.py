"""A job of the search queue: bring its scopes' indexes up to date, then search them or find duplicates."""

from collections.abc import Iterable

from recallq.outcomes import Outcome, StoredWarning
from recallq.requests import Search
from recallq.store.changes import Log
from worker.jobs.preparation import Claim, prepare
from worker.models.embedder import Vectors
from worker.models.lanes import OutOfTime
from worker.search.pipeline import find
from worker.selection.memory_index import Found, MemoryIndex
from worker.selection.related import duplicate_groups

_MOST_FOUND = 100  # facts, and as many skills
_LATE = StoredWarning(code="deadline", message="The deadline came first; give it a longer one.")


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
    """Raises `NotReady` while the index is loading."""
    prepared = prepare(claim, ["memories"])
    try:
        groups = [
            group for one in prepared.memories.values() for group in duplicate_groups(one, prepared.deadline)
        ]
    except OutOfTime:
        return Outcome(status="expired", warnings=[_LATE])
    return prepared.completed(Outcome(status="complete", groups=groups))
