"""Wake-ups of the `rerank` and `search` queues: claim the next job, work it, commit its outcome."""

import time
from collections.abc import Callable

import structlog

from recallq.outcomes import Outcome
from recallq.store.leases import Lease
from worker.jobs.preparation import Claim, NotReady
from worker.jobs.search import find_duplicates, run_search
from worker.jobs.turn import TEST_TURN, score_turn
from worker.runtime.app import WorkerTask
from worker.runtime.process import WorkerProcess

log = structlog.get_logger()


def wake_rerank(task: WorkerTask) -> None:
    task.process.drain(score_next_turn)


def wake_search(task: WorkerTask) -> None:
    task.process.drain(run_next_search)


def score_next_turn(process: WorkerProcess) -> bool:
    """Score a turn, or take a step towards it. Returns whether to claim again."""
    return _work_on_next(process, _turn)


def run_next_search(process: WorkerProcess) -> bool:
    """The same for the search queue."""
    return _work_on_next(process, _search)


def _turn(process: WorkerProcess, lease: Lease, claim: Claim) -> None:
    outcome, evidence = score_turn(claim, process.screens)
    if _commit(process, lease, claim, outcome) and evidence and claim.job.turn_id != TEST_TURN:
        process.screens.record(claim.job.profile, claim.loaded.profile, evidence)


def _search(process: WorkerProcess, lease: Lease, claim: Claim) -> None:
    work = find_duplicates if claim.job.kind == "duplicates" else run_search
    _commit(process, lease, claim, work(claim))


def _work_on_next(process: WorkerProcess, work: Callable[[WorkerProcess, Lease, Claim], None]) -> bool:
    serving, usual, started = process.models.serving, process.job_seconds, time.monotonic()
    with process.leases.holding(Lease(process.queue)) as lease:
        job = process.store.jobs.claim(lease, serving, needed_seconds=2 * usual + 0.05)
        if job is None:
            return False
        try:
            with structlog.contextvars.bound_contextvars(turn_id=job.turn_id):
                work(process, lease, Claim(job, serving[job.profile], process.indexes, usual))
        except NotReady:
            process.store.jobs.give_back(lease)
            return True
    # One long job must not make every short deadline look hopeless.
    took = min(time.monotonic() - started, 3 * usual + 0.1)
    process.job_seconds += 0.1 * (took - usual)
    return job.others_wait  # A job that has come since has sent its own wake-up.


def _commit(process: WorkerProcess, lease: Lease, claim: Claim, outcome: Outcome) -> bool:
    committed = process.store.jobs.finish(lease, claim.job, outcome)
    event = "finished" if committed else "finished_too_late"
    log.info(event, status=outcome.status, pairs=outcome.pairs_scored, milliseconds=outcome.timings)
    return committed
