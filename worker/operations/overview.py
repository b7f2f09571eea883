"""A deployment at a glance: what `status` prints, `doctor` judges and `metrics` exports."""

import math
from typing import Literal, get_args

from recallq.fields import Record
from recallq.store import Store
from recallq.store.audit import Audit
from recallq.store.revisions import Slot
from recallq.store.room import Purpose
from recallq.store.status import Backlog, DeploymentStatus
from recallq.store.wakeups import Queue
from recallq.store.workers import Report
from worker.runtime.names import WorkerName

WorkerState = Literal["ready", "loading", "disconnected"]

_NEEDS_ROOM: dict[Purpose, str] = {
    "bulk_write": "imports",
    "bulk": "bulk embedding",
    "write": "new memories",
    "embed": "embedding",
}


class WorkerSummary(Record):
    """It is `ready` with the active profile's models and a broker. `error` says why it lacks other models."""

    name: str
    queue: Queue
    ready: bool
    state: WorkerState
    lanes: int
    precision: str
    error: str

    @property
    def is_local(self) -> bool:
        return WorkerName.parse(self.name).is_local


class QueueSummary(Backlog):
    ready_workers: int


class Latency(Record):
    """Milliseconds from submission to the final status, over the most recent turns or searches."""

    samples: int
    p50: int
    p95: int
    p99: int


class RevisionSummary(Record):
    name: str
    revision: str
    calibration: str
    embedded: int
    parked: int


class ScreenSummary(Record):
    """`kept_share` is the share of the audited picks that the screen makes too, once there are any."""

    origin: Literal["profile", "traffic"] | None  # None while there is no screen
    turns_scored_in_full: int
    audited_picks: int
    kept_share: float | None
    switched_off: bool


class Overview(Record):
    ready: bool  # whether a turn would be answered
    why_not_ready: str
    no_room_for: list[str]  # what has stopped because Redis is nearly full
    postponed_calls: int  # Celery writes that wait for room
    scopes: int
    memories: int
    workers: list[WorkerSummary]
    queues: dict[Queue, QueueSummary]
    latency: dict[Queue, Latency]
    revisions: dict[str, RevisionSummary]  # by state
    screen: ScreenSummary | None  # None until a profile with logit thresholds has scored a turn in full

    @property
    def parked(self) -> int:
        """Profiles that share a revision share its parked work."""
        return sum({live.revision: live.parked for live in self.revisions.values()}.values())


def workers_of(status: DeploymentStatus) -> list[WorkerSummary]:
    active = status.state.active.profile
    return [_worker(name, report, active) for name, report in sorted(status.workers.items())]


def read_overview(store: Store, status: DeploymentStatus | None = None) -> Overview:
    status, why_not_ready = status or store.status(), store.workers.why_not_ready()
    state, workers = status.state, workers_of(status)
    ready = [worker.queue for worker in workers if worker.ready]
    slots = {"active": state.active, "building": state.building, "previous": state.previous}
    return Overview(
        ready=not why_not_ready,
        why_not_ready=why_not_ready,
        no_room_for=[work for purpose, work in _NEEDS_ROOM.items() if not store.room.has(purpose)],
        postponed_calls=len(list(store.postponed.waiting())),
        scopes=status.scopes,
        memories=status.memories,
        workers=workers,
        queues={
            queue: QueueSummary(ready_workers=ready.count(queue), **status.queues[queue].model_dump())
            for queue in get_args(Queue)
        },
        latency={
            queue: _latency(jobs.latencies) for queue, jobs in sorted(status.jobs.items()) if jobs.latencies
        },
        revisions={name: _revision(status, slot) for name, slot in slots.items() if slot and slot.profile},
        screen=_screen(status.audit),
    )


def _worker(name: str, report: Report, active_profile: str | None) -> WorkerSummary:
    state: WorkerState = "ready" if report.listening else "disconnected"
    if active_profile not in report.loaded:
        state = "loading"
    return WorkerSummary(
        name=name,
        queue=report.queue,
        ready=state == "ready",
        state=state,
        lanes=report.lanes,
        precision=report.precision,
        error=" ".join(report.errors.values()),
    )


def _latency(recent: list[int]) -> Latency:
    ranked = sorted(recent)
    p50, p95, p99 = (ranked[math.ceil(percent * len(ranked) / 100) - 1] for percent in (50, 95, 99))
    return Latency(samples=len(ranked), p50=p50, p95=p95, p99=p99)


def _revision(status: DeploymentStatus, slot: Slot) -> RevisionSummary:
    return RevisionSummary(
        name=slot.name,
        revision=slot.revision,
        calibration=slot.profile,
        embedded=status.embedded[slot.generation],
        parked=status.parked[slot.generation],
    )


def _screen(audit: Audit) -> ScreenSummary | None:
    """Only a profile with logit thresholds leaves an audit, and picks are counted only against a screen."""
    if audit == Audit():
        return None
    return ScreenSummary(
        origin="traffic" if audit.fitted else "profile" if audit.selected or audit.off else None,
        turns_scored_in_full=audit.turns,
        audited_picks=audit.selected,
        kept_share=audit.kept / audit.selected if audit.selected else None,
        switched_off=audit.off,
    )
