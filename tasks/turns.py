"""Wake-ups of the `rerank` and `search` queues: claim the next job, work it, commit its outcome."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from recallq.outcomes import Outcome
from recallq.store.leases import Lease
from recallq.store.turns import Job
from worker import turns
from worker.app import app
from worker.loaded import Loaded
from worker.node import Node

log = structlog.get_logger()


@app.task(name="recallq.wake_rerank", shared=False)
def wake_rerank() -> None:
    Node.current.drain(score_next_turn)


@app.task(name="recallq.wake_search", shared=False)
def wake_search() -> None:
    Node.current.drain(run_next_search)


def score_next_turn(node: Node) -> bool:
    with _claiming(node) as claimed:
        if claimed:
            lease, job, loaded = claimed
            outcome, evidence = turns.score_turn(job, loaded, node.memories)
            if _commit(node, lease, job, outcome) and evidence and job.label != turns.TEST_TURN:
                turns.audit(node.store, job, loaded, evidence)
    return claimed is not None


def run_next_search(node: Node) -> bool:
    with _claiming(node) as claimed:
        if claimed:
            lease, job, loaded = claimed
            _commit(node, lease, job, turns.run_search(job, loaded, node.passages))
    return claimed is not None


@contextmanager
def _claiming(node: Node) -> Iterator[tuple[Lease, Job, Loaded] | None]:
    serving, started = node.residents.serving, time.monotonic()
    with node.holder.holding(Lease(node.queue)) as lease:
        job = node.store.turns.claim(lease, serving, needed_seconds=2 * node.job_seconds + 0.05)
        with structlog.contextvars.bound_contextvars(turn_id=job and job.label):
            yield job and (lease, job, serving[job.profile])
    if job:
        # One cold index must not make every short deadline look hopeless.
        took = min(time.monotonic() - started, 3 * node.job_seconds + 0.1)
        node.job_seconds += 0.1 * (took - node.job_seconds)


def _commit(node: Node, lease: Lease, job: Job, outcome: Outcome) -> bool:
    committed = node.store.turns.finish(lease, job, outcome)
    event = "finished" if committed else "finished_too_late"
    log.info(event, status=outcome.status, pairs=outcome.pairs_scored, milliseconds=outcome.timings)
    return committed
