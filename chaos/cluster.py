"""The deployment under test: two workers on each queue, each behind its own link, and two revisions."""

import time
from collections import Counter
from random import Random

from chaos.network import Link, Network
from chaos.violations import eventually, require
from recallq.store.revisions import State
from tests.support.rig import QUEUES, Deployment, Server, Worker
from worker.profiles.loader import load_profile, resolve_profile
from worker.switching.recorded import entry_of


class Cluster:
    def __init__(self, server: Server, deployment: Deployment) -> None:
        self.server, self.deployment, self.store = server, deployment, deployment.store
        self.network = Network(server.socket)
        self.workers: dict[Link, Worker] = {}
        self.tally = Counter[str]()
        self._first = first = resolve_profile(load_profile("lite"))
        # Another prefix makes another revision, with nothing to download.
        embedder = first.embedder.model_copy(update={"passage_prefix": "passage: "})
        calibration = first.calibration.model_copy(update={"revision": embedder.fingerprint})
        self._second = first.model_copy(
            update={"name": "prefixed", "embedder": embedder, "calibration": calibration}
        )
        for queue in QUEUES * 2:
            self.start(queue)

    def start(self, queue: str) -> None:
        link = Link(self.network, self.server.folder / f"{len(self.deployment.workers)}.sock")
        [self.workers[link]] = self.deployment.start(queue, wait=False, redis_url=link.url, lanes=1)

    def replace(self, link: Link) -> None:
        """Kill a worker's process group and start another, as a supervisor would."""
        worker = self.workers.pop(link)
        worker.kill()
        link.close()
        self.start(worker.queue)

    def wait_healthy(self) -> None:
        """Each worker has to come back by itself, or its twin would hide that it had not."""
        since = time.monotonic()

        def healthy() -> bool:
            for worker in self.workers.values():
                require(worker.process.poll() is None, "progress", f"a worker exited:\n{worker.log[-2000:]}")
            polling = all(link.polled_at > since for link in self.workers)
            return polling and all(map(self.deployment.is_ready, self.workers.values()))

        eventually("every worker to be ready and to ask for messages", healthy)

    def move_switch_on(self, random: Random) -> None:
        """Take the operator's next step: switch, roll back, drop the previous revision, and over again."""
        revisions = self.store.revisions
        state = revisions.state()
        if state.building:
            return
        if not state.previous:
            cancelled = random.random() < 0.25
            revisions.start(entry_of(self._second, self._second.id), automatic=not cancelled)
            if cancelled:
                time.sleep(random.uniform(0, 2))
                revisions.cancel()
            self.tally["switches cancelled" if cancelled else "switches"] += 1
        elif not self._is_rolled_back(state):
            revisions.roll_back()
            self.tally["rollbacks"] += 1
        else:
            revisions.drop_previous()

    def finish_switch(self, random: Random) -> None:
        """End on a rollback, so that every run has one, and two revisions to check."""
        while True:
            state = eventually("a switch", self._state_between_switches)
            if self._is_rolled_back(state):
                return
            self.move_switch_on(random)

    def _state_between_switches(self) -> State | None:
        state = self.store.revisions.state()
        return None if state.building else state

    def _is_rolled_back(self, state: State) -> bool:
        return state.previous is not None and state.active.profile == self._first.id
