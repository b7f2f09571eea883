"""What turns and searches share: the deadline, and the warnings about memories that lack vectors."""

import time
from collections.abc import Iterator

from recallq.outcomes import Outcome, StoredWarning
from recallq.requests import Search, Turn
from recallq.store.changes import Gaps
from recallq.store.jobs import Job
from worker.jobs.index_cache import ScopeIndex

_COMMIT_SECONDS = 0.05  # kept back from the deadline, so that a partial outcome still arrives in time
MOST_EMBEDDED = 128  # memories that one turn embeds itself
_MOST_NAMED = 10
_NO_GAPS = Gaps(0, [], [])
STILL_LOADING = StoredWarning(
    code="deadline", message="The deadline came while the scope's index was loading."
)


def deadline_of(job: Job) -> float:
    return time.monotonic() + job.seconds_left - min(_COMMIT_SECONDS, job.seconds_left / 4)


def gaps_of(job: Job, scope: ScopeIndex) -> Gaps:
    return (
        scope.changes.gaps(job.source, scope.log, MOST_EMBEDDED)
        if any(one.logs[scope.log].unembedded for one in job.scopes)
        else _NO_GAPS
    )


def completed(
    outcome: Outcome, request: Turn | Search, scope: ScopeIndex, gaps: Gaps, index_seconds: float
) -> Outcome:
    timings = {"index": 1000 * index_seconds} | outcome.timings
    return outcome.model_copy(
        update={
            "explained": request.explain,
            "warnings": [*_gap_warnings(scope, gaps), *outcome.warnings],
            "timings": {stage: round(milliseconds, 2) for stage, milliseconds in timings.items()},
        }
    )


def _gap_warnings(scope: ScopeIndex, gaps: Gaps) -> Iterator[StoredWarning]:
    named = gaps.parked[:_MOST_NAMED]
    for version in named:
        message = "This memory could not be embedded, so it was not considered; see `recallq status`."
        yield StoredWarning(code="parked", message=message, version=version)
    if unseen := gaps.total - len(named) - len(scope.indexed.intersection(gaps.waiting)):
        yield StoredWarning(
            code="backlog", message=f"{unseen:,} memories have no vectors yet, and were not considered."
        )
