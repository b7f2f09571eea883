"""Every worker, and a private Redis if need be, as children of this process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import get_args

import structlog
from celery.platforms import set_pdeathsig
from filelock import FileLock, Timeout

from recallq.errors import Conflict, RecallqError
from recallq.settings import Settings
from recallq.store import Store
from recallq.store.wakeups import Queue
from worker.operations import private_redis
from worker.operations.overview import workers_of
from worker.runtime.names import WorkerName
from worker.runtime.preflight import check_redis, redis_answers, starting_profile

log = structlog.get_logger()

_DRAIN_SECONDS = 30
_LONGEST_PAUSE = 60  # seconds before a restart; a child that has run this long is restarted at once


class _Child:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name, self._command, self._environment = name, command, environment
        self._next_pause = 0
        self.restart_at: float | None = None
        self.start()

    def start(self) -> None:
        self._started, self.restart_at = time.monotonic(), None
        # In a group of its own, a child does not see Ctrl-C, so Redis can outlive the workers.
        self.process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            process_group=0,
            umask=0o077,
            preexec_fn=lambda: set_pdeathsig("SIGKILL"),
        )

    def plan_restart(self) -> int:
        """Returns the pause, which doubles for as long as the child keeps failing."""
        pause = 0 if time.monotonic() - self._started > _LONGEST_PAUSE else self._next_pause
        self._next_pause = min(2 * pause or 1, _LONGEST_PAUSE)
        self.restart_at = time.monotonic() + pause
        return pause

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Supervisor:
    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        self._settings, self._environment = settings, environment
        self._store = Store(settings)
        self._redis: list[_Child] = []
        self._workers: list[_Child] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enters once every worker has its models, and leaves no process behind."""
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
            if self._settings.redis_url is None:
                command = private_redis.command(self._settings.socket)
                stack.enter_context(self._data_lock())
                stack.callback(_stop, self._redis)
                self._redis.append(_Child("Redis", command, self._environment))
                self._wait_until(lambda: redis_answers(self._store))
            check_redis(self._store)
            starting_profile(self._store, self._settings.profile)  # Here, a download shows its progress once.
            stack.callback(_stop, self._workers)
            for queue in get_args(Queue):
                command = [sys.executable, "-P", "-m", "worker", "worker", queue]
                self._workers.append(_Child(f"the {queue} worker", command, self._environment))
            self._wait_until(self._workers_are_ready)
            yield

    def restart_the_dead(self) -> None:
        for child in self._redis + self._workers:
            if child.restart_at is None and child.process.poll() is not None:
                child.kill()
                log.warning("restarting", cause=self._cause(child), after_seconds=child.plan_restart())
            if child.restart_at is not None and child.restart_at <= time.monotonic():
                child.start()

    def _cause(self, child: _Child) -> str:
        status = child.process.returncode
        if status == -signal.SIGKILL:
            return f"{child.name} was killed, perhaps for lack of memory"
        if status < 0:
            return f"{child.name} was ended by a signal: {signal.strsignal(-status)}"
        if not status:
            return f"{child.name} was told to stop"
        if child in self._redis:
            return f"Redis failed; {private_redis.last_complaint(self._settings.socket)}"
        return f"{child.name} failed, for the reason that it gave just above"

    def _data_lock(self) -> AbstractContextManager[object]:
        try:
            return FileLock(self._settings.socket.with_name("up.lock")).acquire(timeout=0)
        except Timeout:
            raise Conflict(f"`recallq up` is already running on {self._settings.data_dir}") from None

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            for child in self._redis + self._workers:
                if child.process.poll() is not None:
                    raise RecallqError(f"could not start: {self._cause(child)}")
            time.sleep(0.05)

    def _workers_are_ready(self) -> bool:
        workers = workers_of(self._store.status())
        ready = {WorkerName.parse(worker.name).pid for worker in workers if worker.ready and worker.is_local}
        return all(child.process.pid in ready for child in self._workers)


def _stop(children: Sequence[_Child]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not orphan the rest.
    children = [child for child in children if child.restart_at is None]  # The others' ids are free again.
    for child in children:
        child.process.terminate()
    until = time.monotonic() + _DRAIN_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(until - time.monotonic())
        child.kill()
