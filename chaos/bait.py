"""Work that a fault can strike: it lies in a scope that no other traffic touches."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from chaos.cluster import Cluster
from chaos.network import Call
from chaos.scopes import Scope
from chaos.violations import eventually
from recallq import Fact


class Bait:
    def __init__(self, cluster: Cluster, scope: Scope, random: Random) -> None:
        self._cluster, self.scope, self._random = cluster, scope, random
        self.resume_seconds = defaultdict[str, list[float]](list)
        scope.remember([Fact(id="fact", text=scope.author.sentence()), scope.author.document("document")])
        self.epoch = cluster.epoch_of(scope.name)

    def give_work(self, queue: str) -> None:
        if queue == "rerank":
            self.scope.turn()
        elif queue == "search":
            self.scope.search()
        else:
            self.scope.remember([self.scope.author.long_document("bait")], bulk=queue == "bulk")

    def is_commit(self, call: Call) -> bool:
        commits = call.operation in ("jobs.finish", "vectors.save_passages")
        return commits and self.epoch in str(call.arguments)

    def catch(self, *queues: str) -> Call:
        """Give one of the queues work, and withhold the commit of whichever worker takes it."""
        queue = self._random.choice(queues)
        network = self._cluster.network
        with network.withholding(lambda call: call.link.role == queue and self.is_commit(call), 1) as caught:
            self.give_work(queue)
            [commit] = eventually(f"a commit on the {queue} queue", lambda: caught)
        return commit

    @contextmanager
    def resuming(self, commit: Call, fault: str) -> Iterator[None]:
        """Time from the fault until the work that it interrupted is done."""
        started, queue = time.monotonic(), commit.arguments["queue"]
        yield
        redis, backlog = self._cluster.redis, f"recallq:{queue}:backlog"
        eventually(f"work on {queue} after {fault}", lambda: not redis.hexists(backlog, self.epoch))
        self.resume_seconds[fault].append(time.monotonic() - started)

    def is_done(self) -> bool:
        return self.scope.collect() and not self._cluster.store.memories.unembedded(self.scope.name)[0]
