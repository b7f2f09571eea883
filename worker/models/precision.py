"""Choose how a checkpoint runs here, by trying it on a few sentences. The choice is kept in the cache."""

import functools
import platform
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import structlog
from onnxruntime import RunOptions

from worker.models import cache
from worker.models.files import ModelFiles
from worker.models.lanes import Lanes
from worker.models.session import Floats, Precision, Session
from worker.models.tokens import TokenRow

# Some belong together and some do not, so that a reranker's logits spread.
SAMPLE_PAIRS = [
    ("Where should we eat tonight?", "The user is vegetarian and likes to eat Indian food."),
    ("When is the car due for a service?", "The car is due for a service on 14 March 2031."),
    ("thanks!", "Works night shifts."),
    ("Kdy má moje sestra narozeniny?", "The user's sister Eva was born on 4 May."),
    ("How do I roll back a release?", "To roll back a release, run `deploy --to v2.3.1` and watch the logs."),
    ("Which trains go to Graz?", "Bees swarm in late spring, when the hive has grown too crowded. " * 3),
]

log = structlog.get_logger()


class Trial(NamedTuple):
    """How a kind of model is tried. `run` gives a result for each row of a pass."""

    rows: list[TokenRow]
    run: Callable[[Session, list[TokenRow], RunOptions], Floats]
    tolerance: float  # the largest error of int8, as a share of how much the rows' results differ


def open_session(files: ModelFiles[Any], lanes: Lanes, trial: Trial) -> Session:
    """A published graph as it is. A checkpoint in int8 on a CPU, unless that harms it or is no faster."""

    @functools.cache
    def session(precision: Precision) -> Session:
        return Session(files, lanes, precision)

    if not files.spec.is_checkpoint:
        return session("published")
    if lanes.provider != "cpu":
        return session("fp32")

    def choose() -> dict[str, Any]:
        cause = None if lanes.precision == "fp32" else _against_int8(session("int8"), session("fp32"), trial)
        precision: Precision = "fp32" if cause or lanes.precision == "fp32" else "int8"
        exact = _ignores_neighbours(session(precision), trial)
        return {"precision": precision, "cause": cause, "exact": exact}

    choice = cache.remembered([files.spec.fingerprint, lanes.precision, _processor()], choose)
    if choice["cause"]:
        log.info("running_in_fp32", model=files.spec.source, cause=choice["cause"])
    chosen = session(choice["precision"])
    chosen.batchable = choice["exact"]
    return chosen


def _against_int8(int8: Session, fp32: Session, trial: Trial) -> str | None:
    rough, exact = (trial.run(session, trial.rows, RunOptions()) for session in (int8, fp32))
    error, spread = np.linalg.norm(rough - exact), np.linalg.norm(exact - exact.mean(0))
    if not error <= trial.tolerance * spread:  # also if either is NaN
        return "int8 moves its results too far"
    int8_seconds, fp32_seconds = np.min([[_seconds(int8, trial), _seconds(fp32, trial)] for _ in range(3)], 0)
    return "int8 is no faster on this processor" if int8_seconds >= fp32_seconds else None


def _seconds(session: Session, trial: Trial) -> float:
    """CPU time, which other work on the machine hardly moves."""
    start = time.thread_time()
    trial.run(session, trial.rows[:3], RunOptions())
    return time.thread_time() - start


def _ignores_neighbours(session: Session, trial: Trial) -> bool:
    """Whether this processor's kernels round a row alike, whatever else is in its pass."""
    alone = np.concatenate([trial.run(session, [row], RunOptions()) for row in trial.rows])
    return np.array_equal(alone, trial.run(session, trial.rows, RunOptions()))


def _processor() -> list[object]:
    """What decides the kernels. One cache may serve several kinds of machine."""
    return [platform.machine(), np.show_config(mode="dicts")["SIMD Extensions"], onnxruntime.__version__]
