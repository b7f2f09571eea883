"""The deployment under test: two workers on each queue, each behind its own link, and two revisions."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from random import Random

from chaos.network import Link, Network
from chaos.violations import eventually, refusals_violate, require
from recallq import Client
from recallq.settings import Settings
from recallq.store.revisions import State
from tests.support.rig import QUEUES, Deployment, Server, Worker, wait_until
from worker import logs
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.profiles.loader import load_profile, resolve_profile
from worker.selection.bank import bank_for
from worker.switching.recorded import entry_of

_LAUNCHER = [sys.executable, "-P", str(Path(__file__).with_name("launcher.py"))]


class Cluster:
    """`store` and `redis` are the harness's own, and go round the proxies."""

    def __init__(self, server: Server, deployment: Deployment, network: Network) -> None:
        self.server, self.deployment, self.network = server, deployment, network
        self.store, self.redis = deployment.store, server.redis
        self.workers: dict[Link, Worker] = {}
        self.tally = Counter[str]()
        self._sockets = (server.folder / f"{n}.sock" for n in count())
        self._operator = self.client("operator").store.revisions
        self._first = first = resolve_profile(load_profile("lite"))
        # Another prefix makes another revision, with nothing to download.
        embedder = first.embedder.model_copy(update={"passage_prefix": "passage: "})
        calibration = first.calibration.model_copy(update={"revision": embedder.fingerprint})
        self._second = first.model_copy(
            update={"name": "prefixed", "embedder": embedder, "calibration": calibration}
        )
        # A first start may download and prepare the models, which no patience for faults covers.
        logs.configure()  # to stderr, since stdout holds the results
        lanes = Lanes(precision=Settings.from_env().precision)
        for profile in (first, self._second):
            bank_for(Embedder(profile.embedder, lanes))
        for queue in QUEUES * 2:
            self.start(queue)
        wait_until(lambda: all(map(deployment.is_ready, self.workers.values())), timeout=900, pause=0.2)

    def client(self, role: str) -> Client:
        return Client(Link(self.network, next(self._sockets), role).url)

    def epoch_of(self, scope: str) -> str:
        return self.redis.hget("recallq:epochs", scope).decode()

    def start(self, queue: str) -> None:
        link = Link(self.network, next(self._sockets), queue)
        [self.workers[link]] = self.deployment.start(
            queue, wait=False, launcher=_LAUNCHER, redis_url=link.url, lanes=1
        )

    def replace(self, link: Link) -> None:
        """Kill a worker's process group and start another, as a supervisor would."""
        self.workers.pop(link).kill()
        link.close()
        self.start(link.role)

    def wait_healthy(self) -> None:
        """Each worker has to come back by itself, or its twin would hide that it had not."""
        since = time.monotonic()

        def healthy() -> bool:
            for worker in self.workers.values():
                require(worker.process.poll() is None, "progress", f"a worker exited:\n{worker.log[-2000:]}")
            polling = all(link.polled_at > since for link in self.workers)
            return polling and all(map(self.deployment.is_ready, self.workers.values()))

        eventually("every worker to be ready and to ask for messages", healthy)

    @contextmanager
    def limited_to(self, maxmemory: int) -> Iterator[None]:
        self.redis.config_set("maxmemory", maxmemory)
        yield
        self.redis.config_set("maxmemory", 0)

    @refusals_violate("resends")
    def move_switch_on(self, random: Random) -> None:
        """Take the operator's next step: switch, roll back, drop the previous revision, and over again."""
        state = self.store.revisions.state()
        if state.building:
            return
        if self._is_rolled_back(state):
            self._operator.drop_previous()
        elif state.previous:
            self._operator.roll_back()
            self.tally["rollbacks"] += 1
        elif random.random() < 0.25:
            self._operator.start(entry_of(self._second, self._second.id), automatic=False)
            time.sleep(random.uniform(0, 1))
            self._operator.cancel()
            self.tally["switches cancelled"] += 1
        else:
            self.start_switch()

    @refusals_violate("resends")
    def start_switch(self) -> None:
        self._operator.start(entry_of(self._second, self._second.id), automatic=True)
        self.tally["switches"] += 1

    def keep_one_revision(self, random: Random) -> None:
        while eventually("a switch", self._state_between_switches).previous:
            self.move_switch_on(random)

    def finish_switch(self, random: Random) -> None:
        """End on a rollback, so that every run has one, and two revisions to check."""
        while not self._is_rolled_back(eventually("a switch", self._state_between_switches)):
            self.move_switch_on(random)

    def _state_between_switches(self) -> State | None:
        state = self.store.revisions.state()
        return None if state.building else state

    def _is_rolled_back(self, state: State) -> bool:
        return state.previous is not None and state.active.profile == self._first.id
