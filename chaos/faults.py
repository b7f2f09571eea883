"""The faults. One that strikes a worker does so at the worst moment: as it commits work that it holds."""

import signal
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random

import psutil
import redis

from chaos.cluster import Cluster
from chaos.network import Commit, Trap
from chaos.scopes import Scope
from chaos.violations import eventually, require
from recallq import Fact
from tests.support.rig import QUEUES


class Faults:
    """`bait` is a scope that nobody else touches, so only a worker can finish the work in it."""

    def __init__(self, cluster: Cluster, bait: Scope, random: Random) -> None:
        self._cluster, self._bait, self._random = cluster, bait, random
        self._redis = cluster.server.redis
        self.resume_seconds = defaultdict[str, list[float]](list)
        self.tally = Counter[str]()
        bait.remember([Fact(id="fact", text=bait.author.sentence()), bait.author.document("document")])
        self._epoch = self._redis.hget("recallq:epochs", bait.name).decode()

    def shuffled(self) -> Iterator[Callable[[], None]]:
        """Every kind once, in a random order, and then again."""
        kinds = [
            self.kill_worker,
            self.kill_child,
            self.pause_embedding,
            self.pause_scoring,
            self.cut_off,
            self.lose_reply,
            self.restart_redis,
            self.fill_redis,
            self.drop_messages,
            self.repeat_messages,
        ]
        while True:
            yield from self._random.sample(kinds, len(kinds))

    def kill_worker(self) -> None:
        commit = self._catch(*QUEUES)
        with self._resuming(commit, "kill_worker"):
            self._cluster.replace(commit.link)

    def kill_child(self) -> None:
        commit = self._catch(*QUEUES)
        with self._resuming(commit, "kill_child"):
            for child in psutil.Process(self._cluster.workers[commit.link].process.pid).children():
                child.kill()

    def pause_embedding(self) -> None:
        """The commit arrives after its lease has lapsed and its document has been forgotten."""
        with self._paused(self._catch("embed", "bulk")):
            self._bait.forget(["bait", "document"])
        self._bait.remember([self._bait.author.document("document")])

    def pause_scoring(self) -> None:
        with self._paused(self._catch("rerank", "search")):
            pass

    def cut_off(self) -> None:
        """The worker goes on running, but cannot reach Redis until another has done its work."""
        commit = self._catch(*QUEUES)
        with self._resuming(commit, "cut_off"):
            commit.link.down = True
            commit.link.cut()
        commit.link.down = False

    def lose_reply(self) -> None:
        """Redis runs the commit, and the connection breaks before the reply, so the worker sends it again."""
        commit = self._catch(*QUEUES)
        with self._resuming(commit, "lose_reply"):
            self._redis.execute_command(*commit.command)
            commit.link.cut()

    def restart_redis(self) -> None:
        """It may stay down for longer than a lease."""
        commit = self._catch(*QUEUES)
        self._cluster.server.kill()
        time.sleep(self._random.uniform(0, 7))
        with self._resuming(commit, "restart_redis"):
            self._cluster.server.start()

    def fill_redis(self) -> None:
        """Writes are refused meanwhile, but finishing and forgetting still work."""
        commit = self._catch(*QUEUES)
        self._redis.config_set("maxmemory", self._redis.info()["used_memory"] // 2)
        commit.deliver()
        require(not self._bait.remember([self._bait.author.fact("refused")]), "counts", "Redis was not full")
        time.sleep(self._random.uniform(1, 4))
        require(self._bait.forget(["bait"]), "forgotten", "a full Redis refused to forget")
        self._redis.config_set("maxmemory", 0)

    def drop_messages(self) -> None:
        def drop(_queue: bytes, _message: bytes) -> bool:
            self.tally["messages dropped"] += 1
            return False

        self._tamper(drop, "messages dropped")

    def repeat_messages(self) -> None:
        seen = set()

        def repeat(queue: bytes, message: bytes) -> bool:
            if message not in seen:
                seen.add(message)
                with suppress(redis.RedisError):
                    self._redis.lpush(queue, message, message)
                    self.tally["messages repeated"] += 1
            return True

        self._tamper(repeat, "messages repeated")

    def _tamper(self, on_message: Callable[[bytes, bytes], bool], counted_as: str) -> None:
        before, self._cluster.network.on_message = self.tally[counted_as], on_message
        for queue in QUEUES:
            self._give_work(queue)
        time.sleep(self._random.uniform(1, 3))
        eventually("a broker message", lambda: self.tally[counted_as] > before)
        self._cluster.network.on_message = None
        eventually("work whose wake-up was tampered with", self._bait.collect)

    def _give_work(self, queue: str) -> None:
        if queue == "rerank":
            self._bait.turn()
        elif queue == "search":
            self._bait.search()
        else:
            self._bait.remember([self._bait.author.long_document("bait")], bulk=queue == "bulk")

    def _catch(self, *queues: str) -> Commit:
        """Give one of the queues work, and withhold the commit of whichever worker takes it."""
        queue = self._random.choice(queues)
        trap = Trap("save_passages" if queue in ("embed", "bulk") else "finish", queue, self._epoch)
        self._cluster.network.trap = trap
        self._give_work(queue)
        return eventually(f"a commit on the {queue} queue", lambda: trap.caught)

    @contextmanager
    def _resuming(self, commit: Commit, fault: str) -> Iterator[None]:
        """Time from the fault until the work that it interrupted is done."""
        started, queue = time.monotonic(), commit.arguments["queue"]
        yield
        backlog = f"recallq:{queue}:backlog"
        eventually(f"work on {queue} after {fault}", lambda: not self._redis.hexists(backlog, self._epoch))
        self.resume_seconds[fault].append(time.monotonic() - started)

    @contextmanager
    def _paused(self, commit: Commit) -> Iterator[None]:
        worker = self._cluster.workers[commit.link]
        with self._resuming(commit, "pause"):
            worker.signal(signal.SIGSTOP)
        yield
        commit.deliver()
        worker.signal(signal.SIGCONT)
