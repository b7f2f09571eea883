"""Run graphs on lanes: one thread a core, each calling a shared single-threaded session.

A short text is too little work to split among cores, but separate texts need no coordination at all.
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from onnxruntime import RunOptions

from recallq.errors import ModelError
from worker.models.files import ModelFiles
from worker.models.providers import FAILURES, load
from worker.models.providers import Provider as Provider
from worker.models.tokens import Row

T = TypeVar("T")
R = TypeVar("R")

_INPUTS = ("input_ids", "token_type_ids", "attention_mask")
# Attention's memory grows with the square of the length, so after a longer input it is handed back.
_LONG_TOKENS = 512


class OutOfTime(Exception):
    """The deadline came before the work was done."""


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, or fewer if a cgroup's quota pays for fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min([allowed, *_quotas(root)]))


def _quotas(root: Path) -> Iterator[float]:
    """The CPU quota of this process's cgroup and of each one above it, in either version's layout."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        for level in (Path(group), *Path(group).parents):
            folder = root / "sys/fs/cgroup" / controllers / level.relative_to("/")
            files = (folder / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
            numbers = [number for file in files if file.exists() for number in file.read_text().split()]
            if numbers and numbers[0].isdigit():
                yield int(numbers[0]) / int(numbers[1])


class Lanes:
    """The process's one thread pool, shared by all its models. Deadlines are `time.monotonic()` values."""

    def __init__(
        self, count: int | None = None, *, provider: Provider = "cpu", background: bool = False
    ) -> None:
        self.count = count or usable_cores()
        self.provider = provider
        self.advanced_at = 0.0  # when a piece of work last ended
        self._pool = ThreadPoolExecutor(self.count, "lane", _yield_to_others if background else None)

    def map(
        self, work: Callable[[T, RunOptions], R], items: Sequence[T], deadline: float | None
    ) -> list[R | None]:
        """Start `work` on each item in order. What is not done by the deadline is stopped, and gives None."""
        left = None if deadline is None else deadline - time.monotonic()
        if left is not None and left <= 0:
            return [None] * len(items)

        def advance(item: T, options: RunOptions) -> R:
            result = work(item, options)
            self.advanced_at = time.monotonic()
            return result

        options = [RunOptions() for _ in items]
        futures = [self._pool.submit(advance, *job) for job in zip(items, options, strict=True)]
        try:
            done, _ = wait(futures, left)
        finally:
            # Last first, or a lane whose pass has just been stopped would take up the next item.
            for future, option in zip(reversed(futures), reversed(options), strict=True):
                future.cancel()
                option.terminate = True
        return [future.result() if future in done else None for future in futures]

    def call(self, work: Callable[[], R], deadline: float | None) -> R:
        """Do one piece of work on a lane, so at the lanes' priority, or raise `OutOfTime`."""
        [result] = self.map(lambda *_: work(), [None], deadline)
        if result is None:
            raise OutOfTime
        return result


def _yield_to_others() -> None:
    """On Linux both calls affect the calling thread alone."""
    try:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    except (AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, 0, 19)


class Session:
    """A loaded graph, read at the first of `outputs` that it has, or else at its first output."""

    def __init__(self, files: ModelFiles[Any], provider: Provider, outputs: Sequence[str]) -> None:
        self._source = files.spec.source
        self._session = load(files.graph, provider)
        shapes = {node.name: node.shape for node in self._session.get_inputs()}
        if unknown := shapes.keys() - set(_INPUTS):
            raise ModelError(
                f"{self._source} takes {', '.join(sorted(unknown))}, which cannot be fed. "
                f"Export it with no inputs but {', '.join(_INPUTS)}."
            )
        self._inputs = list(shapes)
        names = [node.name for node in self._session.get_outputs()]
        self._output = next((name for name in outputs if name in names), names[0])
        # An int8 graph scales its activations by the batch's extremes, so neighbours would move the result.
        self.batchable = (
            not files.quantized and "attention_mask" in shapes and shapes["attention_mask"][:1] != [1]
        )

    def run(self, rows: Sequence[Row], options: RunOptions, length: int = 0) -> NDArray[np.float32]:
        """One pass, with the rows padded to `length`, or to the longest of them."""
        length = length or max(len(row.ids) for row in rows)
        ids, types, mask = arrays = np.zeros((3, len(rows), length), np.int64)
        for n, row in enumerate(rows):
            end = len(row.ids)
            ids[n, :end], types[n, :end], mask[n, :end] = row.ids, row.types, 1
        if length > _LONG_TOKENS:
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        feed = {name: arrays[_INPUTS.index(name)] for name in self._inputs}
        try:
            [output] = self._session.run([self._output], feed, options)
        except FAILURES as error:
            raise ModelError(
                f"{self._source} failed on {len(rows)} x {length} tokens: {error}. "
                "Check that the profile's token limits and tokenizer are this model's."
            ) from error
        return np.asarray(output, np.float32)
