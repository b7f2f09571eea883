"""Getting a job's indexes ready, one short step at each claim, so that no scope holds the worker."""

import time
from collections.abc import Collection
from typing import NamedTuple

from recallq.outcomes import Outcome, StoredWarning
from recallq.store.changes import Gaps, Log
from recallq.store.jobs import Job, LogState
from worker.jobs.backlog import MOST_FROM_BULK, embed_waiting, warnings_about
from worker.jobs.index_cache import IndexCache
from worker.jobs.scope_index import ScopeIndex, ScopeMemories, ScopePassages
from worker.profiles.loaded import Loaded
from worker.search.passage_index import PassageIndex
from worker.selection.memory_index import MemoryIndex

STEP_SECONDS = 0.05
_COMMIT_SECONDS = 0.05  # kept back from the deadline, so that a partial outcome still arrives in time
_KINDS: dict[Log, type[ScopeIndex]] = {"memories": ScopeMemories, "passages": ScopePassages}


class NotReady(Exception):
    """The job's indexes need another step. It goes back to its queue, so that others are served meanwhile."""


class Claim(NamedTuple):
    """A job, with what its worker has for it. `usual_seconds` is what jobs have lately taken to score."""

    job: Job
    loaded: Loaded
    cache: IndexCache
    usual_seconds: float


class Prepared(NamedTuple):
    claim: Claim
    memories: dict[str, MemoryIndex]  # by scope, the job's own first
    passages: list[PassageIndex]
    deadline: float
    warnings: list[StoredWarning]
    seconds: float

    def completed(self, outcome: Outcome, *, explained: bool = False) -> Outcome:
        """The outcome, with all that is known only here."""
        job, timings = self.claim.job, {"index": 1000 * self.seconds} | outcome.timings
        return outcome.model_copy(
            update={
                "revision": job.revision,
                "calibration": job.profile,
                "explained": explained,
                "warnings": [*self.warnings, *outcome.warnings],
                "timings": {stage: round(milliseconds, 2) for stage, milliseconds in timings.items()},
            }
        )


def prepare(claim: Claim, logs: Collection[Log]) -> Prepared:
    """Bring the indexes of all the job's scopes up to date. Raises `NotReady` if one step is not enough."""
    job, started = claim.job, time.monotonic()
    deadline = started + job.seconds_left - min(_COMMIT_SECONDS, job.seconds_left / 4)
    width = claim.loaded.embedder.width
    wanted = [
        (scope.name, claim.cache.get(_KINDS[log], job.revision, scope.source, width), scope.logs[log])
        for scope in job.scopes
        for log in logs
    ]
    until, backlogs = min(started + STEP_SECONDS, deadline), None
    try:
        backlogs = [
            (index, gaps) for _, index, state in wanted if (gaps := _update(claim, index, state, until))
        ]
    finally:
        claim.cache.record_use([index for _, index, _ in wanted], loading=backlogs is None)
    return Prepared(
        claim,
        memories={name: scope.index for name, scope, _ in wanted if isinstance(scope, ScopeMemories)},
        passages=[scope.index for _, scope, _ in wanted if isinstance(scope, ScopePassages)],
        deadline=deadline,
        warnings=list(warnings_about(backlogs)),
        seconds=time.monotonic() - started,
    )


def _update(claim: Claim, scope: ScopeIndex, state: LogState, until: float) -> Gaps | None:
    """Returns the scope's backlog, if it has one."""
    if not (scope.is_at(state.cursor) or scope.catch_up(until)):
        raise NotReady
    gaps = _fill_gaps(claim, scope, until) if state.unembedded else None
    if not scope.index.prepare(until, claim.loaded.profile.language):
        raise NotReady
    return gaps


def _fill_gaps(claim: Claim, scope: ScopeIndex, until: float) -> Gaps:
    gaps = scope.changes.gaps(scope.source, scope.log, MOST_FROM_BULK)
    if isinstance(scope, ScopeMemories) and _has_time_to_embed(claim):
        _embed(claim, scope, gaps, until)
    if not scope.catch_up(until):  # It brings whatever was committed or forgotten meanwhile.
        raise NotReady
    return gaps


def _has_time_to_embed(claim: Claim) -> bool:
    """Scoring keeps a quarter of the job's time, or up to two thirds if it usually needs that."""
    job = claim.job
    needed = min(3 * claim.usual_seconds + 2 * STEP_SECONDS, job.seconds_given * 2 / 3)
    return job.seconds_left > max(job.seconds_given / 4, needed)


def _embed(claim: Claim, scope: ScopeMemories, gaps: Gaps, until: float) -> None:
    """The job waits for what was remembered before it. It must not chase a writer who never stops."""
    job, embedder = claim.job, claim.loaded.embedder
    earlier = [version for version in gaps.waiting if version <= job.last_version]
    if not embed_waiting(scope, earlier, embedder, until):
        raise NotReady
    if time.monotonic() < until:
        embed_waiting(scope, gaps.waiting, embedder, until)
