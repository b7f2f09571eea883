"""Real Redis servers and real worker processes, for the tests, the chaos harness and the benchmarks."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import redis

from recallq import Client
from worker.operations import private_redis
from worker.operations.overview import workers_of
from worker.runtime.names import WorkerName

QUEUES = ("embed", "rerank", "search", "bulk")
RECALLQ = [sys.executable, "-P", "-m", "worker"]


def wait_until(condition, timeout=120, pause=0.02):
    """Return the condition's first truthy value."""
    end = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(pause)
    return value


def outside_settings():
    """All but the precision, which may be set to test as on a processor that has no fast int8."""
    return [name for name in os.environ if name.startswith("RECALLQ_") and name != "RECALLQ_PRECISION"]


def clean_environment(**settings):
    outside = outside_settings()
    inherited = {name: value for name, value in os.environ.items() if name not in outside}
    return inherited | {f"RECALLQ_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """The private Redis of `recallq up`, in a folder of its own. Arguments are further options."""

    def __init__(self, *options):
        self.folder = Path(tempfile.mkdtemp(prefix="recallq-"))
        self.socket = self.folder / "redis.sock"
        self.url = f"unix://{self.socket}"
        self._command = [*private_redis.command(self.socket), *options]
        self.redis = redis.Redis(unix_socket_path=str(self.socket), protocol=2, retry=None)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command)
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "redis.log").read_text()
        with suppress(redis.ConnectionError):
            return self.redis.ping()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def dump(self):
        """Every key with all that it holds, as bytes."""
        readers = {
            b"string": self.redis.get,
            b"hash": self.redis.hgetall,
            b"set": self.redis.smembers,
            b"list": lambda key: self.redis.lrange(key, 0, -1),
            b"zset": lambda key: self.redis.zrange(key, 0, -1),
            b"stream": self.redis.xrange,
            b"none": lambda key: None,
        }
        return {
            key.decode(): repr(readers[self.redis.type(key)](key)) for key in self.redis.scan_iter(count=1000)
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.redis.close()
        self.kill()
        shutil.rmtree(self.folder)


class Worker:
    """`recallq worker QUEUE` in a process group of its own: a Celery parent and its child."""

    def __init__(self, queue, environment, log, launcher=()):
        self.queue, self._log = queue, log
        with log.open("w") as file:
            command = [*launcher, *RECALLQ, "worker", queue]
            self.process = subprocess.Popen(
                command, env=environment, stdout=file, stderr=file, process_group=0
            )

    @property
    def log(self):
        return self._log.read_text()

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


class Deployment:
    """A client and any number of workers on one Redis. Keywords are RECALLQ_* settings."""

    def __init__(self, url, profile="lite", **settings):
        self.url = url
        self.settings = {"redis_url": url, "profile": profile} | settings
        self.client = Client(url, broker_url=settings.get("broker_url"), prefix=settings.get("prefix"))
        self.store = self.client.store
        self.workers = []
        self.launchers = {}  # by queue, for workers that are started without one
        self._logs = Path(tempfile.mkdtemp(prefix="recallq-logs-"))

    def start(self, *queues, wait=True, launcher=(), **settings):
        environment = clean_environment(**self.settings | settings)
        started = [
            Worker(queue, environment, self._logs / f"{n}.log", launcher or self.launchers.get(queue, ()))
            for n, queue in enumerate(queues, len(self.workers))
        ]
        self.workers += started
        if wait:
            wait_until(lambda: all(map(self.is_ready, started)), timeout=600)
        return started

    def is_ready(self, worker):
        assert worker.process.poll() is None, worker.log
        workers = workers_of(self.store.status())
        return any(one.ready and WorkerName.parse(one.name).pid == worker.process.pid for one in workers)

    def run(self, *arguments, check=True, **settings):
        """Run a `recallq` command against this deployment."""
        done = subprocess.run(
            [*RECALLQ, *map(str, arguments)],
            env=clean_environment(**self.settings | settings),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            if worker.process.poll() is None:
                worker.kill()
        self.client.close()
        shutil.rmtree(self._logs)
