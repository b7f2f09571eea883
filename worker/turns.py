"""A claimed turn or search: bring the scope's index up to date, then select or find."""

import random
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import structlog

from recallq.outcomes import Outcome, Remark
from recallq.requests import Search, Turn
from recallq.store import Store
from recallq.store.changes import Gaps
from recallq.store.turns import Job
from worker.embedding import embed_groups
from worker.following import Follower, Followers, MemoryFollower, PassageFollower
from worker.loaded import Loaded
from worker.models.embedder import Embedder
from worker.models.session import OutOfTime
from worker.packing import pack, unpack
from worker.screen import Evidence
from worker.search import find
from worker.selection import select
from worker.shortlist import texts_of

log = structlog.get_logger()

TEST_TURN = "recallq-doctor"  # the id of a turn that is no sample of the traffic

_COMMIT_SECONDS = 0.05  # kept back from the deadline, so that a partial outcome still arrives in time
_MOST_EMBEDDED = 128  # memories that one turn embeds itself
_MOST_NAMED = 10
_NO_GAPS = Gaps(0, [], [])
_STILL_LOADING = Remark(code="deadline", message="The deadline came while the scope's index was loading.")


def score_turn(
    job: Job, loaded: Loaded, followers: Followers[MemoryFollower]
) -> tuple[Outcome, Evidence | None]:
    started, deadline = time.monotonic(), _deadline_of(job)
    turn = Turn.model_validate_json(job.request)
    screen = loaded.profile.calibration.screen
    audited = screen is not None and random.random() < screen.audit_share
    with followers.using(job.source, loaded.embedder) as follower:
        # Before the catch-up, which then brings whatever is committed or forgotten meanwhile.
        gaps = _gaps(job, follower)
        _embed_gaps(follower, gaps, loaded.embedder, started + min(2, job.seconds_left / 3))
        try:
            follower.catch_up(deadline)
        except OutOfTime:
            return Outcome(status="expired", warnings=[_STILL_LOADING]), None
        indexed = time.monotonic()
        screened = not (turn.exhaustive or audited or job.screen_off)
        outcome, evidence = select(turn, follower.index, loaded, deadline, screened=screened)
        return _completed(outcome, turn, follower, gaps, indexed - started), evidence


def run_search(job: Job, loaded: Loaded, followers: Followers[PassageFollower]) -> Outcome:
    started, deadline = time.monotonic(), _deadline_of(job)
    search = Search.model_validate_json(job.request)
    profile, embedder, reranker = loaded
    with followers.using(job.source, embedder) as follower:
        gaps = _gaps(job, follower)
        try:
            follower.catch_up(deadline)
        except OutOfTime:
            return Outcome(status="expired", warnings=[_STILL_LOADING])
        indexed = time.monotonic()
        outcome = find(search, follower.index, embedder, reranker, profile.search, deadline)
        outcome = outcome.model_copy(update={"revision": profile.revision, "calibration": profile.id})
        return _completed(outcome, search, follower, gaps, indexed - started)


def audit(store: Store, job: Job, loaded: Loaded, evidence: Evidence) -> None:
    """Keep an exhaustive turn's numbers, and hold the screen to its target."""
    screen = loaded.profile.calibration.screen
    if store.upkeep.audit(
        job.profile,
        loaded.profile.traffic_id,
        evidence.model_dump_json(),
        selected=evidence.selected,
        kept=evidence.kept,
        target=screen.target if screen else None,
    ):
        log.warning("screen_switched_off", advice="refit it with `recallq calibrate --from-traffic`")


def _deadline_of(job: Job) -> float:
    return time.monotonic() + job.seconds_left - min(_COMMIT_SECONDS, job.seconds_left / 4)


def _gaps(job: Job, follower: Follower) -> Gaps:
    return follower.changes.gaps(job.source, follower.log, _MOST_EMBEDDED) if job.unembedded else _NO_GAPS


def _embed_gaps(follower: MemoryFollower, gaps: Gaps, embedder: Embedder, until: float) -> None:
    """Embed the newest memories that no worker has got to, for this index only."""
    wanted = islice((version for version in gaps.waiting if version not in follower.indexed), _MOST_EMBEDDED)
    with suppress(OutOfTime):
        while versions := list(islice(wanted, 8)):
            stored = follower.changes.memories(follower.source, versions, unembedded=True)
            groups = embed_groups(embedder, [texts_of(found.memory) for found in stored], until)
            for found, vectors in zip(stored, groups, strict=False):
                if vectors is not None:
                    # Rounded like a stored vector, so that the turn comes out the same either way.
                    follower.put(found.version, found.memory, unpack(pack(vectors), embedder.width))


def _completed(
    outcome: Outcome, request: Turn | Search, follower: Follower, gaps: Gaps, index_seconds: float
) -> Outcome:
    timings = {"index": 1000 * index_seconds} | outcome.timings
    return outcome.model_copy(
        update={
            "explained": request.explain,
            "warnings": [*_gap_warnings(follower, gaps), *outcome.warnings],
            "timings": {stage: round(milliseconds, 2) for stage, milliseconds in timings.items()},
        }
    )


def _gap_warnings(follower: Follower, gaps: Gaps) -> Iterator[Remark]:
    named = gaps.parked[:_MOST_NAMED]
    for version in named:
        message = "This memory could not be embedded, so it was not considered; see `recallq status`."
        yield Remark(code="parked", message=message, version=version)
    if unseen := gaps.total - len(named) - len(follower.indexed.intersection(gaps.waiting)):
        yield Remark(
            code="backlog", message=f"{unseen:,} memories have no vectors yet, and were not considered."
        )
