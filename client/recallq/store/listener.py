"""Tells waiting callers that their job has finished: one connection and one check, however many wait."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import redis

from recallq.errors import RecallqError

Notify = Callable[[], object]
FinishedAmong = Callable[[Sequence[str]], Iterable[str]]

_CHECK_SECONDS = 1.0  # only matters when a notification is lost, or Redis is
_RECONNECT_SECONDS = 0.2
_IDLE_SECONDS = 10


class Listener:
    """A caller is also notified when Redis fails, so that it reads, and meets the error itself."""

    def __init__(self, connection: redis.Redis, channel: str, finished_among: FinishedAmong) -> None:
        self._arguments = connection, channel, finished_among
        # A fork leaves threads behind and may copy a held lock, so each process has its own.
        self._subscriptions: dict[int, _Subscription] = {}

    @contextmanager
    def watching(self, job: str, notify: Notify) -> Iterator[None]:
        subscription = self._subscriptions.get(os.getpid())
        if subscription is None:
            subscription = self._subscriptions.setdefault(os.getpid(), _Subscription(*self._arguments))
        subscription.add(job, notify)
        try:
            yield
        finally:
            subscription.remove(job, notify)

    def close(self) -> None:
        if subscription := self._subscriptions.pop(os.getpid(), None):
            subscription.close()


class _Subscription:
    """Its thread runs while anyone waits, and for a few seconds more unless it is closed."""

    def __init__(self, connection: redis.Redis, channel: str, finished_among: FinishedAmong) -> None:
        self._connection, self._channel, self._finished_among = connection, channel, finished_among
        self._lock = threading.Lock()
        self._watchers: dict[str, list[Notify]] = {}
        self._thread: threading.Thread | None = None
        self._closed = False
        self._used_at = 0.0

    def add(self, job: str, notify: Notify) -> None:
        with self._lock:
            self._watchers.setdefault(job, []).append(notify)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._run, name="recallq-listener", daemon=True)
                self._thread.start()

    def remove(self, job: str, notify: Notify) -> None:
        with self._lock:
            self._watchers[job].remove(notify)
            if not self._watchers[job]:
                del self._watchers[job]
            self._used_at = time.monotonic()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            ending = None if self._watchers else self._thread
        if ending:
            ending.join()

    def _is_needed(self) -> bool:
        """Once this has been false for a thread, it stays so, and the next wait starts another."""
        with self._lock:
            if self._thread is not threading.current_thread():
                return False
            if not self._watchers and (self._closed or time.monotonic() > self._used_at + _IDLE_SECONDS):
                self._thread = None
            return self._thread is not None

    def _run(self) -> None:
        while self._is_needed():
            try:
                self._listen()
            except redis.RedisError:
                self._check()
                time.sleep(_RECONNECT_SECONDS)

    def _listen(self) -> None:
        with self._connection.pubsub() as subscription:
            subscription.subscribe(self._channel)
            checked_at = time.monotonic()
            while self._is_needed():
                message = subscription.get_message(timeout=0.1) or {"type": None}
                if message["type"] == "message":
                    self._notify([message["data"].decode()])
                # What finished before the subscription began was not announced here.
                if message["type"] == "subscribe" or time.monotonic() > checked_at + _CHECK_SECONDS:
                    self._check()
                    checked_at = time.monotonic()

    def _check(self) -> None:
        with self._lock:
            jobs = list(self._watchers)
        with suppress(RecallqError):
            jobs = list(self._finished_among(jobs))
        self._notify(jobs)

    def _notify(self, jobs: Iterable[str]) -> None:
        with self._lock:
            waiting = [notify for job in jobs for notify in self._watchers.get(job, ())]
        for notify in waiting:
            notify()
