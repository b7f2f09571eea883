"""Workers, Redis and the broker fail. A worker is struck at the worst moment: as it commits its work."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random

import psutil
import redis

from chaos.bait import Bait
from chaos.cluster import Cluster
from chaos.network import Call
from chaos.violations import eventually, require
from tests.support.rig import QUEUES


class Failures:
    def __init__(self, cluster: Cluster, bait: Bait, random: Random) -> None:
        self._cluster, self._bait, self._random = cluster, bait, random
        self.round = [
            self.kill_worker,
            self.kill_child,
            self.pause_embedding,
            self.pause_scoring,
            self.cut_off,
            self.restart_redis,
            self.fill_redis,
            self.start_on_full_redis,
            self.drop_messages,
            self.repeat_messages,
        ]

    def kill_worker(self) -> None:
        commit = self._bait.catch(*QUEUES)
        with self._bait.resuming(commit, "kill_worker"):
            self._cluster.replace(commit.link)

    def kill_child(self) -> None:
        commit = self._bait.catch(*QUEUES)
        with self._bait.resuming(commit, "kill_child"):
            for child in psutil.Process(self._cluster.workers[commit.link].process.pid).children():
                child.kill()

    def pause_embedding(self) -> None:
        """The commit arrives after its lease has lapsed and its document has been forgotten."""
        scope = self._bait.scope
        with self._paused(self._bait.catch("embed", "bulk")):
            scope.forget(["bait", "document"])
        scope.remember([scope.author.document("document")])

    def pause_scoring(self) -> None:
        with self._paused(self._bait.catch("rerank", "search")):
            pass

    def cut_off(self) -> None:
        """The worker goes on running, but cannot reach Redis until another has done its work."""
        commit = self._bait.catch(*QUEUES)
        with self._bait.resuming(commit, "cut_off"):
            commit.link.down = True
            commit.link.cut()
        commit.link.down = False

    def restart_redis(self) -> None:
        """It may stay down for longer than a lease."""
        commit = self._bait.catch(*QUEUES)
        self._cluster.server.kill()
        time.sleep(self._random.uniform(0, 7))
        with self._bait.resuming(commit, "restart_redis"):
            self._cluster.server.start()

    def fill_redis(self) -> None:
        """Writes are refused meanwhile, but finishing and forgetting still work."""
        commit, scope = self._bait.catch(*QUEUES), self._bait.scope
        with self._cluster.limited_to(1):
            commit.deliver()
            require(not scope.remember([scope.author.fact("refused")]), "counts", "Redis was not full")
            require(not self._cluster.store.workers.ready(), "turns", "it is ready, but refuses turns")
            time.sleep(self._random.uniform(0, 2))
            require(scope.forget(["bait"]), "forgotten", "a full Redis refused to forget")

    def start_on_full_redis(self) -> None:
        """A queue's workers are cut off, and the one that starts has to do the work that was accepted."""
        queue = self._random.choice(["embed", "rerank", "search"])
        eventually("earlier work", self._bait.is_done)
        doomed, twin = (link for link in self._cluster.workers if link.role == queue)
        for link in (doomed, twin):
            link.down = True
            link.cut()
        self._bait.give_work(queue)
        with self._cluster.limited_to(1):
            self._cluster.replace(doomed)
            eventually(f"a new {queue} worker on a full Redis", self._bait.is_done)
        twin.down = False

    def drop_messages(self) -> None:
        def drop(_queue: bytes, _message: bytes) -> bool:
            self._cluster.tally["messages dropped"] += 1
            return False

        self._tamper(drop, "messages dropped")

    def repeat_messages(self) -> None:
        seen = set()

        def repeat(queue: bytes, message: bytes) -> bool:
            if message not in seen:
                seen.add(message)
                with suppress(redis.RedisError):
                    self._cluster.redis.lpush(queue, message, message)
                    self._cluster.tally["messages repeated"] += 1
            return True

        self._tamper(repeat, "messages repeated")

    def _tamper(self, passes: Callable[[bytes, bytes], bool], counted_as: str) -> None:
        network, tally = self._cluster.network, self._cluster.tally
        before, usual, network.passes = tally[counted_as], network.passes, passes
        for queue in QUEUES:
            self._bait.give_work(queue)
        time.sleep(self._random.uniform(0.5, 2))
        eventually("a broker message", lambda: tally[counted_as] > before)
        network.passes = usual
        eventually("work whose wake-up was tampered with", self._bait.is_done)

    @contextmanager
    def _paused(self, commit: Call) -> Iterator[None]:
        worker = self._cluster.workers[commit.link]
        with self._bait.resuming(commit, "pause"):
            worker.signal(signal.SIGSTOP)
        yield
        commit.deliver()
        worker.signal(signal.SIGCONT)
