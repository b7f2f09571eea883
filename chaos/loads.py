"""Nothing breaks, but other callers do legal things at a bad moment, or in bulk."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, takewhile
from random import Random

from chaos.bait import Bait
from chaos.cluster import Cluster
from chaos.network import Call
from chaos.scopes import Scope
from chaos.violations import eventually, refusals_violate, require
from recallq import Client, Fact, Skill, Unavailable
from recallq.limits import MIB

_EXPIRING = 200  # several times a shortlist
_NOISY_TURNS = 60


class Loads:
    def __init__(self, cluster: Cluster, bait: Bait, shared: Scope, client: Client, random: Random) -> None:
        self._cluster, self._bait, self._shared = cluster, bait, shared
        self._client, self._random = client, random
        self.round = [self.erase_shared_scope, self.edit_in_switch, self.expire_in_bulk, self.noisy_scope]

    def erase_shared_scope(self) -> None:
        """One turn that uses it has been scored, one is being committed, and one waits."""
        shared, scope, network = self._shared, self._bait.scope, self._cluster.network
        with shared.lock:
            shared.remember([shared.author.fact("m0"), shared.author.fact("m1")])
            scored = scope.turn(also=shared)
            eventually("a turn", lambda: self._client.selection(scope.name, scored, 0).status != "pending")
            with network.withholding(self._bait.is_commit, 1) as caught:
                scope.turn(also=shared)
                [commit] = eventually("a commit", lambda: caught)
            scope.turn(also=shared)
            shared.erase()
            commit.deliver()
        eventually("turns that use an erased scope", scope.collect)

    def edit_in_switch(self) -> None:
        """The switch is one document short of complete when that document's metadata changes."""
        cluster, scope = self._cluster, self._bait.scope
        cluster.keep_one_revision(self._random)
        scope.forget(["bait"])
        eventually("earlier work", self._bait.is_done)
        with cluster.network.withholding(self._bait.is_commit) as commits:
            cluster.start_switch()
            eventually("the switch to reach the document", lambda: commits)
            _pause(3, unless=lambda: cluster.redis.exists("recallq:caught_up"))
            scope.update("document", metadata={"note": scope.author.marker()})
            _pause(1.5, unless=lambda: not cluster.store.revisions.state().building)
            building = cluster.store.revisions.state().building
            require(building, "switches", "a switch activated without a document that it began with")
        for commit in commits:
            commit.deliver()

    def expire_in_bulk(self) -> None:
        """The sweeps are held up meanwhile, so the turn meets all that has expired."""
        client, name = self._client, "expiring"
        live = Fact(id="live", text="The canteen is on the second floor, and opens at noon.")
        menus = [Fact(id=f"menu-{n}", text=f"Today's lunch is curry {n}.") for n in range(_EXPIRING)]
        client.remember(name, [live, *menus])
        eventually("facts to be embedded", lambda: not client.store.memories.unembedded(name)[0])
        end = datetime.now(UTC) + timedelta(seconds=1.5)
        client.remember(name, [menu.model_copy(update={"expires_at": end}) for menu in menus])
        self._considered(name)  # So the indexes hold the facts when they expire.
        with self._cluster.network.withholding(lambda call: call.operation == "sweep.sweep") as sweeps:
            eventually("the expiry", lambda: datetime.now(UTC) > end + timedelta(milliseconds=5))
            considered = self._considered(name)
        for sweep in sweeps:
            sweep.deliver()
        require(
            considered == [["live"]] * len(considered), "turns", f"after an expiry, turns saw {considered}"
        )
        eventually("expired facts to go", lambda: self._cluster.redis.hlen(self._records(name)) == 1)
        client.erase(name)

    def noisy_scope(self) -> None:
        """It queues many turns, and writes until it is refused. A quiet scope's turn must get through."""
        cluster, client, name, quiet = self._cluster, self._client, "noisy", self._bait.scope
        client.remember(name, [Fact(text=f"The noisy scope has {n} bicycles.") for n in range(8)])
        with cluster.network.withholding(_is_turn_claim) as claims:
            for _ in range(_NOISY_TURNS):
                client.submit_turn(name, "Any bicycles?", deadline=120)
            quiet.turn()
        with cluster.network.watching(_is_turn_commit) as commits:
            for claim in claims:
                claim.deliver()
            eventually("the quiet scope's turn", quiet.collect)
        epoch = cluster.epoch_of(name)
        before = takewhile(lambda commit: not self._bait.is_commit(commit), commits)
        ahead = sum(epoch in str(commit.arguments) for commit in before)
        require(ahead < _NOISY_TURNS / 2, "fairness", f"a turn waited for {ahead} of another scope's")

        with cluster.limited_to(2 * cluster.redis.info()["used_memory"] + 4 * MIB):
            for size in (60_000, 4_000, 0):
                with suppress(Unavailable):
                    for n in count():
                        client.remember(
                            name, [Skill(name=f"{size}-{n}", description="Pads.", body="x" * size)]
                        )
            with refusals_violate("fairness"):
                quiet.turn()
            eventually("the quiet scope's turn", quiet.collect)
        client.erase(name)

    def _considered(self, scope: str) -> list[list[str]]:
        """The candidates of a few turns at once, which reach both workers."""
        submit = partial(
            self._client.submit_turn, scope, "What is today's lunch?", explain=True, deadline=120
        )
        selections = [self._client.selection(scope, turn_id) for turn_id in [submit() for _ in range(4)]]
        return [[candidate.id for candidate in selection.explain] for selection in selections]

    def _records(self, scope: str) -> str:
        return f"recallq:s:{self._cluster.epoch_of(scope)}:records"


def _is_turn_claim(call: Call) -> bool:
    return call.link.role == "rerank" and call.operation == "jobs.claim"


def _is_turn_commit(call: Call) -> bool:
    return call.link.role == "rerank" and call.operation == "jobs.finish"


def _pause(seconds: float, unless: Callable[[], object]) -> None:
    end = time.monotonic() + seconds
    eventually("a pause to end", lambda: time.monotonic() > end or unless())
