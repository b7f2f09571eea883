"""A worker's child process: its models, its indexes, and the threads that keep them current."""

import gc
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextvars import copy_context

import structlog

from recallq.client import Client
from recallq.errors import ModelError, Unavailable
from recallq.limits import MIB
from recallq.store.wakeups import Queue
from recallq.store.workers import Report
from worker import logs
from worker.jobs.audit import ScreenKeeper
from worker.jobs.embedding import Pace
from worker.jobs.index_cache import IndexCache
from worker.jobs.postponed import store_postponed
from worker.models.lanes import Lanes
from worker.profiles.profile import Profile
from worker.runtime.launch import Launch
from worker.runtime.leases import LeaseKeeper
from worker.runtime.model_cache import ModelCache
from worker.runtime.preflight import require_recorded

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_TASK_SECONDS = 1.0  # how long a task goes on claiming; a shutdown waits for it
_MOST_STARTS = 3
_DIES_WHILE_LOADING = (
    f"This worker's process died {_MOST_STARTS} times in a row while it loaded its models. "
    "The usual cause is too little memory: give it more, or use a smaller profile."
)


class WorkerProcess:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        settings, queue = launch.settings, launch.name.queue
        self.settings = settings
        self.queue: Queue = queue
        broker_url = settings.celery_url if settings.broker_url else None
        self.client = Client(settings.store_url, broker_url=broker_url, prefix=settings.prefix)
        self.store = self.client.store
        self._lanes = Lanes(
            settings.lanes,
            provider=settings.provider,
            precision=settings.precision,
            background=queue == "bulk",
        )
        self.models = ModelCache(self.store, queue, self._lanes)
        self.leases = LeaseKeeper(self.store.leases)
        self.screens = ScreenKeeper(self.store.audit, automatic=settings.auto_screen)
        self.indexes = IndexCache(self.store.changes, int(settings.index_mb * MIB))
        self.paces = defaultdict[str, Pace](lambda: Pace(2.0 if queue == "bulk" else 0.4))  # by revision
        self.job_seconds = 0.0  # a moving average
        self._loaded = threading.Event()

    def start(self) -> None:
        """Returns at once, because Celery kills a child that is slow to start."""
        logs.configure(self.settings.log_level)  # A spawned child inherits none.
        structlog.contextvars.bind_contextvars(worker=str(self._launch.name))
        # Process managers signal the whole group. The parent drains, and then tells this child to go.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.excepthook = lambda crash: self._stop_worker(crash.exc_value)
        self._launch.shared.unfinished_starts += 1
        if self._launch.shared.unfinished_starts > _MOST_STARTS:
            return self._stop_worker(ModelError(_DIES_WHILE_LOADING))
        steps = [self._follow_profiles, self._keep_up]
        if self.queue == "embed":
            steps.append(lambda: store_postponed(self.client))
        for step in steps:
            threading.Thread(target=copy_context().run, args=[_repeat, step], daemon=True).start()
        return None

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

    def _stop_worker(self, cause: BaseException | None) -> None:
        log.error("worker_stopping", error=cause)
        self._launch.shared.failed = True
        os.kill(self._launch.name.pid, signal.SIGTERM)

    def _follow_profiles(self) -> None:
        state, starting = self.store.revisions.state(), self._launch.starting
        if not state.active.profile:
            self.models.load(starting.profile, Profile.model_validate_json(starting.content))
            if not self.store.revisions.record_first(starting):
                require_recorded(self.store, self.settings.profile)
            state = self.store.revisions.state()
        self.models.follow(state)
        if not self._loaded.is_set():
            gc.freeze()  # Or a full collection would walk every module, in the middle of a turn.
            self._launch.shared.unfinished_starts = 0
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
        report = Report(
            queue=self.queue,
            loaded=loaded,
            listening=self._launch.shared.listening,
            lanes=self._lanes.count,
            precision=self.models.precision,
            errors=self.models.errors,
        )
        self.store.workers.report(str(self._launch.name), report)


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
