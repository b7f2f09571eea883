"""Turns, searches and requests for duplicates, from submission to outcome. The store calls them all jobs."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from recallq.errors import UnknownTurn
from recallq.outcomes import Outcome
from recallq.requests import Duplicates, Search, Turn
from recallq.settings import Settings
from recallq.store.changes import Log, Source
from recallq.store.leases import Lease
from recallq.store.reading import Reading
from recallq.store.records import digest
from recallq.store.script import Script
from recallq.store.wakeups import MOST_WAITING, Queue, Wakeups, queue_name

Request = Turn | Search | Duplicates

_LOGS: tuple[Log, ...] = ("memories", "passages")
_PAGE = 1000
_UNKNOWN = "this scope has no such turn; a selection is kept for up to 15 minutes past its deadline"


class LogState(NamedTuple):
    cursor: str | None
    unembedded: int


class JobScope(NamedTuple):
    """One of a job's scopes as it was at the claim. Only the search queue is told about passages."""

    name: str
    source: Source
    logs: dict[Log, LogState]


class Job(NamedTuple):
    """A claimed job, pinned to the profile that was active at the claim."""

    id: str
    turn_id: str
    kind: str  # "turn", "search" or "duplicates"
    profile: str
    revision: str
    source: Source  # of the scope that it was submitted under
    scopes: list[JobScope]  # that one and the further ones, but for any that is empty
    request: bytes
    seconds_left: float
    seconds_given: float
    last_version: int  # the newest that there was when it was submitted
    others_wait: bool


def job_id(scope: str, turn_id: str) -> str:
    return digest(scope, turn_id)


def _described(scope: str, request: Request) -> tuple[Queue, str, dict[str, Any]]:
    """The request's queue, the text that its worker gets, and what Lua needs to know of it."""
    if isinstance(request, Duplicates):
        return "search", "{}", {"kind": "duplicates", "also": [], "memories": True, "excluded": ""}
    also = [name for name in dict.fromkeys(request.also) if name != scope]
    if isinstance(request, Search):
        kinds = set(request.kinds if request.query.strip() else ())
        wanted = {"memories": bool(kinds - {"document"}), "documents": "document" in kinds}
        return "search", _payload(request), {"kind": "search", "also": also, "excluded": "", **wanted}
    if excluded := tuple(sorted(request.excluded(scope))):
        request = request.model_copy(update={"exclude": excluded})  # A worker may not learn the own scope.
    digests = "".join(digest(*pair) for pair in excluded)
    wanted = {"memories": bool(request.message.strip())}
    return "rerank", _payload(request), {"kind": "turn", "also": also, "excluded": digests, **wanted}


def _payload(request: Turn | Search) -> str:
    return request.model_dump_json(exclude={"deadline", "also"}, exclude_defaults=True)


def _job_scope(generation: str, name: bytes, epoch: bytes, logs: list[Any]) -> JobScope:
    states = (LogState(cursor and cursor.decode(), unembedded) for cursor, unembedded in logs)
    return JobScope(name.decode(), Source(generation, epoch.decode()), dict(zip(_LOGS, states, strict=False)))


class Jobs:
    """Every operation here may be sent twice, and then gives the same answer."""

    def __init__(self, script: Script, wakeups: Wakeups, settings: Settings) -> None:
        self._script, self._wakeups, self._settings = script, wakeups, settings

    def submit(self, scope: str, turn_id: str, request: Request) -> float | None:
        """Queue a job, and return the seconds that it has left, or None if it has its final status already.

        Raises `Overloaded` if too much is waiting, and `Conflict` if the id was used for another request.
        """
        queue, payload, description = _described(scope, request)
        # With no separate broker, the same call wakes a worker, which saves a round trip and a disk write.
        broker_is_store = not self._settings.broker_url
        left = self._script(
            "submission.submit",
            [payload, self._wakeups.message(queue)] if broker_is_store else [payload],
            needs_room=True,
            **description,
            scope=scope,
            id=job_id(scope, turn_id),
            turn_id=turn_id,
            queue=queue,
            fingerprint=digest(turn_id, payload, *description["also"]),
            milliseconds=math.ceil(request.deadline * 1000),
            max_waiting=self._settings.max_waiting,
            max_waiting_per_scope=self._settings.max_waiting_per_scope,
            wakeups=queue_name(self._settings.prefix, queue) if broker_is_store else None,
            most_wakeups=MOST_WAITING,
        )
        if left is None:
            return None
        deadline = time.monotonic() + float(left / 1000)
        if not broker_is_store:
            self._wakeups.send(queue)
        return max(deadline - time.monotonic(), 0)

    def read(self, scope: str, turn_id: str) -> Reading:
        """Read the job as it stands. Reading an overdue one makes it `expired`, with or without workers."""
        [reading] = self.read_page([(scope, turn_id)])
        if isinstance(reading, UnknownTurn):
            raise reading
        return reading

    def read_page(self, turns: Sequence[tuple[str, str]]) -> list[Reading | UnknownTurn]:
        """Read the first of the jobs, each a scope and a turn id, and as many more as fit one call."""
        jobs = [{"scope": scope, "id": job_id(scope, turn_id)} for scope, turn_id in turns]
        replies = self._script("reading.read", jobs=jobs)
        return [Reading(*reply) if reply else UnknownTurn(_UNKNOWN) for reply in replies]

    def records(self, scope: str, versions: Sequence[int]) -> dict[int, bytes]:
        """The records that the versions stand for now, without those that are gone."""
        records: list[bytes | None] = []
        while page := versions[len(records) : len(records) + _PAGE]:
            records += self._script("reading.records", scope=scope, versions=list(map(str, page)))
        return {version: record for version, record in zip(versions, records, strict=True) if record}

    def finished_among(self, ids: Sequence[str]) -> Iterator[str]:
        for first in range(0, len(ids), _PAGE):
            yield from map(bytes.decode, self._script("reading.finished", ids=ids[first : first + _PAGE]))

    def claim(self, lease: Lease, loaded: Collection[str], needed_seconds: float) -> Job | None:
        """Claim the next job if the active profile is among the `loaded`.

        While others wait, a job with less than `needed_seconds` left is expired unscored.
        """
        claimed = self._script(
            "jobs.claim", **lease.fence, loaded=dict.fromkeys(loaded, True), needed_ms=needed_seconds * 1000
        )
        if not claimed:
            return None
        names, request, left, given, last_version, others_wait, scopes = claimed
        job, turn_id, kind, profile, revision, generation, epoch = map(bytes.decode, names)
        lease.items.append((epoch, job))
        return Job(
            id=job,
            turn_id=turn_id,
            kind=kind,
            profile=profile,
            revision=revision,
            source=Source(generation, epoch),
            scopes=[_job_scope(generation, *scope) for scope in scopes],
            request=request,
            seconds_left=left / 1000,
            seconds_given=given / 1000,
            last_version=int(last_version),
            others_wait=bool(others_wait),
        )

    def give_back(self, lease: Lease) -> None:
        """Requeue the job, to be claimed again once the other scopes that wait have each had a turn."""
        self._script("jobs.give_back", **lease.fence)
        lease.items.clear()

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
