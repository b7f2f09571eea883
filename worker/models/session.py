"""Run graphs on lanes: one thread a core, each calling a shared single-threaded session."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from worker.models.tokens import Row

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, at the import.

import onnxruntime as ort

Provider = Literal["cpu", "cuda", "vulkan"]
T = TypeVar("T")
R = TypeVar("R")


class OutOfTime(Exception):
    """The deadline came before the work was done."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class Lanes:
    """The process's one thread pool, shared by all its models."""

    def __init__(
        self, count: int | None = None, *, provider: Provider = "cpu", background: bool = False
    ) -> None:
        self.count = count or usable_cores()
        self.provider = provider
        self._pool = ThreadPoolExecutor(self.count, "lane", _yield_to_others if background else None)

    def map(self, work: Callable[[T, Any], R], items: Sequence[T], deadline: float | None) -> list[R | None]:
        """Start `work` on each item in order. What is not done by the deadline is stopped, and gives None."""
        left = None if deadline is None else deadline - time.monotonic()
        if left is not None and left <= 0:
            return [None] * len(items)
        options = ort.RunOptions()
        futures = [self._pool.submit(work, item, options) for item in items]
        try:
            done, _ = wait(futures, left)
        finally:
            for future in futures:
                future.cancel()
            options.terminate = True
        return [future.result() if future in done else None for future in futures]


def _yield_to_others() -> None:
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


class Session:
    def __init__(self, graph: Path, provider: Provider) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        options.log_severity_level = 4
        self._session = ort.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        self._inputs = [i.name for i in self._session.get_inputs()]

    def run(self, rows: Sequence[Row], options: Any) -> NDArray[np.float32]:
        ids, types, mask = np.zeros((3, len(rows), max(len(row.ids) for row in rows)), np.int64)
        for n, row in enumerate(rows):
            length = len(row.ids)
            ids[n, :length], types[n, :length], mask[n, :length] = row.ids, row.types, 1
        feed = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
        return self._session.run(None, {name: feed[name] for name in self._inputs}, options)[0]
