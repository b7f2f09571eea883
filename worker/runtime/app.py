"""The Celery app of one worker. Its tasks run in a child process, which holds the models."""

from collections.abc import Callable, Mapping
from typing import Any

from celery import Celery, Task, signals
from celery.loaders.app import AppLoader
from kombu.entity import Queue

from recallq import limits
from recallq.store.connection import Address
from recallq.store.wakeups import queue_name
from worker.runtime.broker import use_broker
from worker.runtime.launch import Launch
from worker.runtime.process import WorkerProcess

Tasks = Mapping[str, Callable[..., None]]  # by name; each takes a WorkerTask first


class WorkerTask(Task):  # type: ignore[misc]
    app: "WorkerApp"

    @property
    def process(self) -> WorkerProcess:
        return self.app.process


class _Loader(AppLoader):  # type: ignore[misc]
    def on_worker_process_init(self) -> None:
        """Runs in the child. A model that is loaded before a fork would run on one thread."""
        self.app.process = WorkerProcess(self.app.launch)
        self.app.process.start()


class WorkerApp(Celery):  # type: ignore[misc]
    process: WorkerProcess  # only in the child

    def __init__(self, launch: Launch, tasks: Tasks) -> None:
        super().__init__("recallq", loader=_Loader, set_as_current=False, fixups=())
        self.launch, self._functions = launch, tasks
        queue = queue_name(launch.settings.prefix, launch.name.queue)
        self.conf.update(
            # Declaring a queue is a write, which a full Redis would refuse. Its list needs none.
            task_queues=[Queue(queue, no_declare=True)],  # type: ignore[no-untyped-call]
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
        use_broker(self, Address.parse(launch.settings.celery_url))
        signals.setup_logging.connect(_keep_our_logging)
        for name, function in tasks.items():
            self.task(function, name=name, base=WorkerTask, bind=True, shared=False, lazy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Where children are spawned and not forked, as on macOS, each builds the app again from these."""
        return WorkerApp, (self.launch, self._functions)


def _keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone once its signal has a receiver."""
