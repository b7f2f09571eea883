"""The Redis store. Nothing outside this package knows a key; lua/keys.lua lists them all."""

from typing import Any

from recallq.settings import Settings
from recallq.store.audit import AuditLog
from recallq.store.celery_results import CeleryResults
from recallq.store.changes import Changes
from recallq.store.connection import Address, translating_errors
from recallq.store.jobs import Jobs
from recallq.store.leases import Leases
from recallq.store.listener import Listener
from recallq.store.memories import Memories
from recallq.store.postponed import PostponedWrites
from recallq.store.revisions import Revisions
from recallq.store.room import Room
from recallq.store.script import Script
from recallq.store.shared_reads import SharedReads
from recallq.store.status import DeploymentStatus, read_status
from recallq.store.sweep import sweep
from recallq.store.vectors import EmbeddingWork
from recallq.store.wakeups import Wakeups
from recallq.store.workers import WorkerReports


class Store:
    """Connects at first use, and is safe across threads and forks."""

    def __init__(self, settings: Settings) -> None:
        self._redis = Address.parse(settings.store_url).connect()
        self._broker = Address.parse(settings.celery_url).connect() if settings.broker_url else self._redis
        self._waking = self._redis
        if (
            settings.broker_url
        ):  # A lost wake-up is made up for, so no caller should wait for a broken broker.
            self._waking = Address.parse(settings.celery_url).connect(patient=False)
        self._script = script = Script(self._redis, settings.prefix)
        self.wakeups = Wakeups(self._waking, settings.prefix)
        self.memories = Memories(script, self.wakeups)
        self.room = Room(script)
        self.leases = Leases(script)
        self.vectors = EmbeddingWork(script)
        self.changes = Changes(script)
        self.jobs = Jobs(script, self.wakeups, settings)
        self.shared_reads = SharedReads(self.jobs)
        self.listener = Listener(self._redis, f"{settings.prefix}:finished", self.jobs.finished_among)
        self.celery_results = CeleryResults(script)
        self.postponed = PostponedWrites(script)
        self.revisions = Revisions(script)
        self.workers = WorkerReports(script, settings.max_waiting)
        self.audit = AuditLog(script)

    def sweep(self) -> bool:
        """Do a page of what is overdue, and wake unclaimed work. Returns whether there is more."""
        return sweep(self._script, self.wakeups)

    def status(self) -> DeploymentStatus:
        return read_status(self._script)

    def server_info(self) -> dict[str, Any]:
        with translating_errors():
            return dict(self._redis.info())

    def broker_info(self) -> dict[str, Any] | None:
        """None unless the broker is separate."""
        with translating_errors("RECALLQ_BROKER_URL"):
            return None if self._broker is self._redis else dict(self._broker.info())

    def close(self) -> None:
        self.listener.close()
        for connection in (self._redis, self._broker, self._waking):
            connection.connection_pool.disconnect(inuse_connections=False)  # Calls under way may finish.
