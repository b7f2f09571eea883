"""Wake-ups of the `rerank` and `search` queues: claim the next job, work it, commit its outcome."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from recallq.outcomes import Outcome
from recallq.store.jobs import Job
from recallq.store.leases import Lease
from worker.jobs.audit import audit
from worker.jobs.search import run_search
from worker.jobs.turn import TEST_TURN, score_turn
from worker.profiles.loaded import Loaded
from worker.runtime.app import WorkerTask
from worker.runtime.process import WorkerProcess

log = structlog.get_logger()


def wake_rerank(task: WorkerTask) -> None:
    task.process.drain(score_next_turn)


def wake_search(task: WorkerTask) -> None:
    task.process.drain(run_next_search)


def score_next_turn(process: WorkerProcess) -> bool:
    with _claiming(process) as claimed:
        if claimed:
            lease, job, loaded = claimed
            outcome, evidence = score_turn(job, loaded, process.memories)
            if _commit(process, lease, job, outcome) and evidence and job.turn_id != TEST_TURN:
                audit(process.store, job, loaded, evidence)
    return claimed is not None


def run_next_search(process: WorkerProcess) -> bool:
    with _claiming(process) as claimed:
        if claimed:
            lease, job, loaded = claimed
            _commit(process, lease, job, run_search(job, loaded, process.passages))
    return claimed is not None


@contextmanager
def _claiming(process: WorkerProcess) -> Iterator[tuple[Lease, Job, Loaded] | None]:
    serving, started = process.models.serving, time.monotonic()
    with process.leases.holding(Lease(process.queue)) as lease:
        job = process.store.jobs.claim(lease, serving, needed_seconds=2 * process.job_seconds + 0.05)
        with structlog.contextvars.bound_contextvars(turn_id=job and job.turn_id):
            yield job and (lease, job, serving[job.profile])
    if job:
        # One cold index must not make every short deadline look hopeless.
        took = min(time.monotonic() - started, 3 * process.job_seconds + 0.1)
        process.job_seconds += 0.1 * (took - process.job_seconds)


def _commit(process: WorkerProcess, lease: Lease, job: Job, outcome: Outcome) -> bool:
    committed = process.store.jobs.finish(lease, job, outcome)
    event = "finished" if committed else "finished_too_late"
    log.info(event, status=outcome.status, pairs=outcome.pairs_scored, milliseconds=outcome.timings)
    return committed
