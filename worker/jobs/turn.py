"""A claimed turn: bring the scope's index up to date, then select."""

import random
import time
from contextlib import suppress
from itertools import islice

from recallq.outcomes import Outcome
from recallq.requests import Turn
from recallq.store.changes import Gaps
from recallq.store.jobs import Job
from worker.index.packing import pack, unpack
from worker.jobs.common import MOST_EMBEDDED, STILL_LOADING, completed, deadline_of, gaps_of
from worker.jobs.embedding import embed_groups
from worker.jobs.index_cache import IndexCache, ScopeMemories
from worker.models.embedder import Embedder
from worker.models.lanes import OutOfTime
from worker.profiles.loaded import Loaded
from worker.selection.pipeline import select
from worker.selection.screen import Evidence
from worker.selection.shortlist import texts_of

TEST_TURN = "recallq-doctor"  # the id of a turn that is no sample of the traffic


def score_turn(
    job: Job, loaded: Loaded, indexes: IndexCache[ScopeMemories]
) -> tuple[Outcome, Evidence | None]:
    started, deadline = time.monotonic(), deadline_of(job)
    turn = Turn.model_validate_json(job.request)
    screen = loaded.profile.calibration.screen
    audited = screen is not None and random.random() < screen.audit_share
    with indexes.using(job.source, loaded.embedder) as scope:
        # Before the catch-up, which then brings whatever is committed or forgotten meanwhile.
        gaps = gaps_of(job, scope)
        _embed_gaps(scope, gaps, loaded.embedder, started + min(2, job.seconds_left / 3))
        try:
            scope.catch_up(deadline)
        except OutOfTime:
            return Outcome(status="expired", warnings=[STILL_LOADING]), None
        indexed = time.monotonic()
        screened = not (turn.exhaustive or audited or job.screen_off)
        outcome, evidence = select(turn, scope.index, loaded.selector, deadline, screened=screened)
        outcome = outcome.model_copy(
            update={"revision": loaded.profile.revision, "calibration": loaded.profile.id}
        )
        return completed(outcome, turn, scope, gaps, indexed - started), evidence


def _embed_gaps(scope: ScopeMemories, gaps: Gaps, embedder: Embedder, until: float) -> None:
    """Embed the newest memories that no worker has got to, for this index only."""
    wanted = islice((version for version in gaps.waiting if version not in scope.indexed), MOST_EMBEDDED)
    with suppress(OutOfTime):
        while versions := list(islice(wanted, 8)):
            stored = scope.changes.memories(scope.source, versions, unembedded=True)
            groups = embed_groups(embedder, [texts_of(found.memory) for found in stored], until)
            for found, vectors in zip(stored, groups, strict=False):
                if vectors is not None:
                    # Rounded like a stored vector, so that the turn comes out the same either way.
                    scope.put(found.version, found.memory, unpack(pack(vectors), embedder.width))
