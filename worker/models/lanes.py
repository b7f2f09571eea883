"""Run graphs on lanes: one thread a core, each calling a shared single-threaded session.

A short text is too little work to split among cores, but separate texts need no coordination at all.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import takewhile
from pathlib import Path
from typing import Literal, TypeVar

from onnxruntime import RunOptions

from worker.models.providers import Provider

T = TypeVar("T")
R = TypeVar("R")

_FEW_CHARACTERS = 4096  # Tokenising these takes about as long as handing them to a lane.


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
    """The process's one thread pool, shared by all its models. Deadlines are `time.monotonic()` values.

    With the precision "auto", a checkpoint runs in int8 on a CPU if it passes the check in precision.py.
    """

    def __init__(
        self,
        count: int | None = None,
        *,
        provider: Provider = "cpu",
        precision: Literal["auto", "fp32"] = "auto",
        background: bool = False,
    ) -> None:
        self.count = count or usable_cores()
        self.provider = provider
        self.precision = precision
        self.long_pass = threading.Lock()  # held by a pass that needs much memory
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

    def read(self, tokenise: Callable[[str], R], texts: Sequence[str], deadline: float | None) -> list[R]:
        """Tokenise each text, or raise `OutOfTime`. Much text goes to a lane, and so runs at its priority."""
        if sum(map(len, texts)) <= _FEW_CHARACTERS:
            return [tokenise(text) for text in texts]

        def until_stopped(_: None, options: RunOptions) -> list[R]:
            return [tokenise(text) for text in takewhile(lambda _: not options.terminate, texts)]

        [results] = self.map(until_stopped, [None], deadline)
        if results is None:
            raise OutOfTime
        return results


def _yield_to_others() -> None:
    """On Linux both calls affect the calling thread alone."""
    try:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    except (AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, 0, 19)
