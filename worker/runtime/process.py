"""A worker's child process: its models, its indexes, and the two threads that keep them current."""

import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import ClassVar

import structlog

from recallq.errors import Unavailable
from recallq.limits import MIB
from recallq.settings import Settings
from recallq.store import Store
from recallq.store.revisions import Entry
from recallq.store.wakeups import Queue
from recallq.store.workers import Report
from worker.jobs.embedding import Pace
from worker.jobs.index_cache import IndexCache, ScopeMemories, ScopePassages
from worker.models.lanes import Lanes
from worker.profiles.profile import Profile
from worker.runtime.leases import LeaseKeeper
from worker.runtime.model_cache import ModelCache
from worker.runtime.preflight import require_recorded

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_TASK_SECONDS = 1.0  # how long a task goes on claiming; a shutdown waits for it


class WorkerProcess:
    current: ClassVar["WorkerProcess"]

    def __init__(self, name: str, queue: Queue, settings: Settings, starting: Entry) -> None:
        self._name, self._settings, self._starting = name, settings, starting
        self.queue: Queue = queue
        self.store = Store(settings)
        self._lanes = Lanes(settings.lanes, provider=settings.provider, background=queue == "bulk")
        self.models = ModelCache(self.store, queue, self._lanes)
        self.leases = LeaseKeeper(self.store.leases)
        budget = int(settings.index_mb * MIB)
        self.memories = IndexCache(ScopeMemories, self.store.changes, budget)
        self.passages = IndexCache(ScopePassages, self.store.changes, budget)
        self.paces = defaultdict[str, Pace](lambda: Pace(2.0 if queue == "bulk" else 0.4))  # by revision
        self.job_seconds = 0.0  # a moving average
        self._loaded = threading.Event()

    def start(self) -> None:
        """Returns at once, because Celery kills a child that is slow to start."""
        WorkerProcess.current = self
        for step in (self._follow_profiles, self._keep_up):
            threading.Thread(target=_repeat, args=[step], daemon=True).start()

    def drain(self, work: Callable[["WorkerProcess"], bool]) -> None:
        """Repeat `work` while it finds any, and after a while leave the rest to a new wake-up."""
        if not self._loaded.is_set():
            self.store.wakeups.send(self.queue)  # Perhaps another worker is ready.
            self._loaded.wait(_TASK_SECONDS)
            return None
        until = time.monotonic() + _TASK_SECONDS
        try:
            while work(self):
                if time.monotonic() > until:
                    return self.store.wakeups.send(self.queue, unless_waiting=1)
        except Unavailable as error:
            log.warning("redis_unavailable", error=error)

    def _follow_profiles(self) -> None:
        state = self.store.revisions.state()
        if not state.active.profile:
            self.models.load(self._starting.profile, Profile.model_validate_json(self._starting.content))
            if not self.store.revisions.record_first(self._starting):
                require_recorded(self.store, self._settings.profile)
            state = self.store.revisions.state()
        self.models.follow(state)
        if not self._loaded.is_set():
            gc.freeze()  # Or a full collection would walk every module, in the middle of a turn.
            self._loaded.set()
            self._report()

    def _keep_up(self) -> None:
        self.leases.renew(self._lanes.advanced_at)
        self._report()
        until = time.monotonic() + _TICK_SECONDS
        while self.store.sweep() and time.monotonic() < until:
            time.sleep(0.01)  # Lets other clients at Redis between pages.

    def _report(self) -> None:
        loaded = dict.fromkeys(self.models.embedders if self._loaded.is_set() else (), True)
        report = Report(queue=self.queue, loaded=loaded, lanes=self._lanes.count, errors=self.models.errors)
        self.store.workers.report(self._name, report)


def _repeat(step: Callable[[], None]) -> None:
    """An outage is waited out. Any other error reaches `threading.excepthook`, which stops the worker."""
    failing = False
    while True:
        try:
            step()
            failing = False
        except Unavailable as error:
            if not failing:
                log.warning("redis_unavailable", error=error)
            failing = True
        time.sleep(_TICK_SECONDS)
