"""The Celery app, and running it as one worker."""

import importlib
import multiprocessing
import os
import signal
import socket
import threading
import time
import warnings
from contextlib import suppress

import structlog
from celery import Celery, signals
from celery.exceptions import SecurityWarning

from recallq import limits
from recallq.errors import Unavailable
from recallq.settings import Settings
from recallq.store import Store
from recallq.store.connection import Address
from recallq.store.revisions import Entry
from recallq.store.wakeups import Queue, queue_name
from worker.runtime.broker import use_broker
from worker.runtime.preflight import check_redis, starting_profile
from worker.runtime.process import WorkerProcess

log = structlog.get_logger()

app = Celery("recallq", set_as_current=False, fixups=())
app.conf.update(
    # A worker holds only the message that it is working on, so none waits behind a busy worker.
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    task_ignore_result=True,
    task_time_limit=limits.DEADLINE_SECONDS + 60,
    worker_enable_remote_control=False,
    worker_proc_alive_timeout=60,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_channel_error_retry=True,
)

_REDIS_PATIENCE_SECONDS = 10


def run_worker(queue: Queue, settings: Settings) -> int:
    """Serve one queue until SIGTERM or Ctrl-C, and return the exit status."""
    name = f"{queue}@{socket.gethostname()}.{os.getpid()}"
    structlog.contextvars.bind_contextvars(worker=name)
    store = Store(settings)
    starting = _preflight(store, settings)
    if queue == "bulk":
        os.nice(10)
    for variable in [variable for variable in os.environ if variable.startswith("CELERY_")]:
        del os.environ[variable]  # They are some other app's, and would override our settings.
    use_broker(app, Address.parse(settings.celery_url))
    failed = multiprocessing.RawValue("b", False)

    def stop_worker(crash: threading.ExceptHookArgs) -> None:
        log.error("worker_stopping", error=crash.exc_value)
        failed.value = True
        os.kill(os.getppid(), signal.SIGTERM)

    def start_process(**_: object) -> None:
        # Only now, in the child: a session that is made before the fork runs on one thread.
        threading.excepthook = stop_worker
        # Process managers signal the whole group. The parent drains, and then tells this child to go.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        WorkerProcess(name, queue, settings, starting).start()

    signals.worker_process_init.connect(start_process, weak=False)
    _silence_celery()
    worker = app.Worker(
        hostname=name,
        queues=[queue_name(settings.prefix, queue)],
        pool="prefork",
        concurrency=1,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    with suppress(Unavailable):
        store.workers.sign_off(name)
    return int(failed.value or worker.exitcode or 0)


def _silence_celery() -> None:
    """Keep the output to our own log lines."""
    signals.setup_logging.connect(lambda **_: None, weak=False)
    importlib.import_module("celery.apps.worker").__dict__["safe_say"] = lambda *_: None
    warnings.filterwarnings("ignore", category=SecurityWarning)  # It is about pickle, which we never accept.


def _preflight(store: Store, settings: Settings) -> Entry:
    """Redis may be starting beside this worker, so it gets a few seconds."""
    until = time.monotonic() + _REDIS_PATIENCE_SECONDS
    while time.monotonic() < until:
        with suppress(Unavailable):
            store.revisions.state()
            store.broker_info()
            break
        time.sleep(0.2)
    check_redis(store)
    return starting_profile(store, settings.profile)
