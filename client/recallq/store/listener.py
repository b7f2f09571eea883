"""Tells waiting callers that their turn has finished, over one connection however many wait."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import redis

Notify = Callable[[], object]


class Listener:
    """Notifications only cut a wait short. A caller still reads now and then, in case one is lost."""

    def __init__(self, connection: redis.Redis, channel: str) -> None:
        self._connection, self._channel = connection, channel
        self._watchers: dict[Notify, bytes] = {}
        # One thread for each process id, because a fork leaves threads behind. Only atomic dict
        # operations guard this state: a lock could be forked while held.
        self._threads: dict[int, threading.Thread] = {}

    @contextmanager
    def watching(self, job: str, notify: Notify) -> Iterator[None]:
        self._watchers[notify] = job.encode()
        self._ensure_thread()
        try:
            yield
        finally:
            del self._watchers[notify]

    def close(self) -> None:
        if thread := self._threads.pop(os.getpid(), None):
            thread.join()

    def _ensure_thread(self) -> None:
        if os.getpid() not in self._threads:
            thread = threading.Thread(target=self._listen, name="recallq-listener", daemon=True)
            if self._threads.setdefault(os.getpid(), thread) is thread:
                thread.start()

    def _listen(self) -> None:
        """Runs until closed, cut off, or unneeded for a few seconds; the next wait starts another."""
        me, idle = threading.current_thread(), 0
        try:
            with suppress(redis.RedisError), self._connection.pubsub() as subscription:
                subscription.subscribe(self._channel)
                while self._threads.get(os.getpid()) is me and idle < 100:
                    message = subscription.get_message(timeout=0.1)
                    watchers = self._watchers.copy()
                    idle = 0 if watchers else idle + 1
                    for notify, job in watchers.items() if message else ():
                        # What finished before the subscription began was not announced to us.
                        if message["data"] == job or message["type"] == "subscribe":
                            notify()
        finally:
            if self._threads.get(os.getpid()) is me:
                self._threads.pop(os.getpid(), None)
                if idle and self._watchers:  # One came just as this thread was leaving.
                    self._ensure_thread()
