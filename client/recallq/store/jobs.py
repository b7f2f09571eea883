"""Turns and searches, from submission to outcome. The store calls both jobs."""

import math
from collections.abc import Collection
from typing import NamedTuple

from recallq.outcomes import Outcome
from recallq.requests import Search, Turn
from recallq.settings import Settings
from recallq.store.changes import Source
from recallq.store.leases import Lease
from recallq.store.reading import Reading
from recallq.store.records import digest
from recallq.store.script import Script
from recallq.store.wakeups import Queue, Wakeups


class Job(NamedTuple):
    """A claimed turn or search, pinned to the profile that was active at the claim."""

    id: str
    turn_id: str
    request: bytes
    seconds_left: float
    source: Source
    profile: str
    screen_off: bool
    unembedded: int


def job_id(scope: str, turn_id: str) -> str:
    return digest(scope, turn_id)


class Jobs:
    def __init__(self, script: Script, wakeups: Wakeups, settings: Settings) -> None:
        self._script, self._wakeups, self._settings = script, wakeups, settings

    def submit(self, scope: str, turn_id: str, request: Turn | Search) -> None:
        queue: Queue = "rerank" if isinstance(request, Turn) else "search"
        text = request.message if isinstance(request, Turn) else request.query
        payload = request.model_dump_json(exclude={"deadline"})
        needs_worker = self._script(
            "jobs.submit",
            [payload],
            needs_room=True,
            scope=scope,
            id=job_id(scope, turn_id),
            turn_id=turn_id,
            queue=queue,
            blank=not text.strip(),
            fingerprint=digest(turn_id, payload),
            milliseconds=math.ceil(request.deadline * 1000),
            max_waiting=self._settings.max_waiting,
            max_waiting_per_scope=self._settings.max_waiting_per_scope,
        )
        if needs_worker:
            self._wakeups.send(queue)

    def read(self, scope: str, turn_id: str) -> Reading:
        """Read the job as it stands. Reading an overdue one makes it `expired`, with or without workers."""
        return Reading(*self._script("jobs.read", scope=scope, id=job_id(scope, turn_id)))

    def claim(self, lease: Lease, loaded: Collection[str], needed_seconds: float) -> Job | None:
        """Claim the next job if the active profile is among the `loaded`.

        While others wait, a job with less than `needed_seconds` left is expired unscored.
        """
        claimed = self._script(
            "jobs.claim", **lease.fence, loaded=dict.fromkeys(loaded, True), needed_ms=needed_seconds * 1000
        )
        if not claimed:
            return None
        *names, request, left, screen_off, unembedded = claimed
        job, turn_id, profile, generation, epoch = (name.decode() for name in names)
        lease.items.append((epoch, job))
        return Job(
            job, turn_id, request, left / 1000, Source(generation, epoch), profile, screen_off, unembedded
        )

    def finish(self, lease: Lease, job: Job, outcome: Outcome) -> bool:
        """Commit the outcome. Returns False if the job had a final status already, or the lease was lost."""
        committed = self._script(
            "jobs.finish",
            [outcome.model_dump_json(exclude_defaults=True)],
            **lease.fence,
            **job.source._asdict(),
            id=job.id,
            status=outcome.status,
            pairs=outcome.pairs_scored,
        )
        if committed:
            lease.items.clear()  # There is nothing left to release.
        return bool(committed)
