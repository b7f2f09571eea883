"""A claimed search: bring the scope's index up to date, then find."""

import time

from recallq.outcomes import Outcome
from recallq.requests import Search
from recallq.store.jobs import Job
from worker.jobs.common import STILL_LOADING, completed, deadline_of, gaps_of
from worker.jobs.index_cache import IndexCache, ScopePassages
from worker.models.lanes import OutOfTime
from worker.profiles.loaded import Loaded
from worker.search.pipeline import find


def run_search(job: Job, loaded: Loaded, indexes: IndexCache[ScopePassages]) -> Outcome:
    started, deadline = time.monotonic(), deadline_of(job)
    search = Search.model_validate_json(job.request)
    profile, embedder, reranker = loaded
    with indexes.using(job.source, embedder) as scope:
        gaps = gaps_of(job, scope)
        try:
            scope.catch_up(deadline)
        except OutOfTime:
            return Outcome(status="expired", warnings=[STILL_LOADING])
        indexed = time.monotonic()
        outcome = find(search, scope.index, embedder, reranker, profile.search, deadline)
        outcome = outcome.model_copy(update={"revision": profile.revision, "calibration": profile.id})
        return completed(outcome, search, scope, gaps, indexed - started)
