"""A worker's parent process: it takes messages from the broker, and keeps one child running them."""

import os
import signal
from contextlib import suppress
from typing import Any

import structlog
from celery import bootsteps
from celery.worker import state

from recallq.errors import Unavailable
from recallq.settings import Settings
from recallq.store import Store
from recallq.store.wakeups import Queue
from worker.runtime.app import Tasks, WorkerApp
from worker.runtime.launch import Launch
from worker.runtime.names import WorkerName
from worker.runtime.preflight import check_redis, starting_profile, wait_for_redis


def run_worker(queue: Queue, settings: Settings, tasks: Tasks) -> int:
    """Serve one queue until SIGTERM or Ctrl-C, and return the exit status."""
    name, store = WorkerName.own(queue), Store(settings)
    structlog.contextvars.bind_contextvars(worker=str(name))
    wait_for_redis(store)
    check_redis(store)
    launch = Launch(name, settings, starting_profile(store, settings.profile))
    if queue == "bulk":
        os.nice(10)
    for variable in [variable for variable in os.environ if variable.startswith("CELERY_")]:
        del os.environ[variable]  # They are some other app's, and would override our settings.

    app = WorkerApp(launch, tasks)
    app.steps["consumer"].add(_Listening)
    # Unlike `app.Worker`, this prints nothing and leaves the signals to us.
    worker = app.WorkController(
        hostname=str(name),
        pool="prefork",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, _stop_after_this_task)
    worker.start()
    with suppress(Unavailable):
        store.workers.sign_off(str(name))
    return int(launch.shared.failed or worker.exitcode or 0)


def _stop_after_this_task(*_: object) -> None:
    state.should_stop = 0  # the exit status
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A further Ctrl-C does not wait.


class _Listening(bootsteps.StartStopStep):  # type: ignore[misc]
    """Celery starts this step once it reads the queue, and stops it whenever it loses the broker."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        consumer.app.launch.shared.listening = True

    def stop(self, consumer: Any) -> None:
        consumer.app.launch.shared.listening = False
