"""A scope's traffic, and a model of what was acknowledged.

Whoever reads or writes a scope holds its lock, so the model is exact: whatever a read returns must equal it.
"""

import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from random import Random
from typing import Any, NamedTuple

from chaos.results import Memories, check_search, check_turn
from chaos.texts import Author, markers_in
from chaos.violations import Violation, eventually, require
from recallq import Client, Document, Fact, Skill
from recallq.errors import Unavailable, UnknownTurn
from recallq.requests import Search

_IDS = [f"m{n}" for n in range(8)]  # Two scopes hold fewer than a shortlist, so a turn considers every fact.
_DEADLINE_SECONDS = 120


class _Job(NamedTuple):
    message: str
    overdue_at: float
    also: "Scope | None"
    before: dict[str, Memories] | None  # by scope, as they were when a turn was submitted; None for a search


class Scope:
    """Half of its own turns and searches also use the `shared` scope."""

    def __init__(self, client: Client, name: str, seed: int, shared: "Scope | None" = None) -> None:
        self._client, self.name, self._shared = client, name, shared
        self._random = Random(f"{seed} {name}")
        self.author = Author(name, self._random)
        self.lock = threading.RLock()
        self.memories: Memories = {}
        self.gone: set[str] = set()  # markers that no key may hold any more
        self.tally = Counter[str]()
        self._markers = defaultdict[str, set[str]](set)  # of every text that was ever sent under an id
        self._jobs: dict[str, _Job] = {}
        self.actions: dict[Callable[[], object], int] = {  # with their weights
            self.add: 28,
            self._repeat: 8,
            self._update_any: 10,
            self._replace: 6,
            lambda: self.forget(self._random.sample(_IDS, 2)): 10,
            self.erase: 2,
            lambda: self.turn(): 9,
            lambda: self.turn(self._shared): 9,
            lambda: self.search(): 4,
            lambda: self.search(self._shared): 4,
            self.compare: 7,
            self._look_up: 3,
        }

    def step(self) -> None:
        """Do one random thing, as a backend would."""
        with self.lock, suppress(Unavailable):
            self._random.choices(list(self.actions), list(self.actions.values()))[0]()
            self.collect()

    def live_facts(self) -> list[str]:
        return sorted(
            id for id, one in self.memories.items() if isinstance(one, Fact) and not one.replaced_by
        )

    def add(self) -> None:
        kinds = [self.author.fact] * 3 + [self.author.skill, self.author.document]
        ids = self._random.sample(_IDS, self._random.randint(1, 3))
        self.remember([self._random.choice(kinds)(id) for id in ids], bulk=self._random.random() < 0.2)

    def _repeat(self) -> None:
        """Write a memory again: as it is, with other metadata, or with a part of a document edited."""
        if self.memories:
            memory = self.memories[self._random.choice(sorted(self.memories))]
            changes: list[dict[str, object]] = [{}, {"metadata": {"note": self.author.marker()}}]
            if isinstance(memory, Document):
                changes.append({"text": memory.text[memory.text.rindex("# ") :] + self.author.section()})
            self.remember([memory.model_copy(update=self._random.choice(changes))])

    def _update_any(self) -> None:
        if self.memories:
            memory = self.memories[self._random.choice(sorted(self.memories))]
            changes: list[dict[str, Any]] = [{"tags": (self.author.marker(),)}]
            if isinstance(memory, Fact):
                changes += [
                    {"pinned": not memory.pinned},
                    {"replaced_by": None},
                    {"text": self.author.sentence(), "replaced_by": None},
                    {"examples": (self.author.question(),)},
                ]
            self.update(memory.id, **self._random.choice(changes))

    def _replace(self) -> None:
        if live := self.live_facts():
            old = self._random.choice(live)
            new = self.author.fact(self._random.choice([id for id in _IDS if id != old]))
            self.remember([new.model_copy(update={"replaces": (old,)})])

    def remember(self, memories: Sequence[Fact | Skill | Document], *, bulk: bool = False) -> bool:
        after = dict(self.memories)
        for memory in memories:
            self._markers[memory.id] |= markers_in(memory)
            after[memory.id] = memory
            for old in getattr(memory, "replaces", ()):
                after[old] = after[old].model_copy(update={"replaced_by": memory.id})
                after[memory.id] = memory.model_copy(update={"replaces": ()})
                self.tally["facts replaced"] += 1
        call = partial(self._client.remember, self.name, memories, bulk=bulk)
        return self._write("remember", call, [memory.id for memory in memories], after)

    def update(self, id: str, **changes: Any) -> bool:
        self._markers[id] |= markers_in(changes)
        updated = self.memories[id].model_copy(update=changes)
        call = partial(self._client.update, self.name, id, **changes)
        return self._write("update", call, updated, self.memories | {id: updated})

    def forget(self, ids: Sequence[str]) -> bool:
        after = {id: memory for id, memory in self.memories.items() if id not in ids}
        call = partial(self._client.forget, self.name, ids)
        if acknowledged := self._write("forget", call, len(self.memories) - len(after), after):
            self.gone.update(*(self._markers.pop(id, ()) for id in ids))
        return acknowledged

    def erase(self) -> None:
        """This also empties the scope's turns, so none of them owes a fact of the shared scope any more."""
        for job in self._jobs.values():
            if job.before:
                job.before.clear()
        if self._write("erase", partial(self._client.erase, self.name), len(self.memories), {}):
            messages = [job.message for job in self._jobs.values()]
            self.gone.update(*self._markers.values(), markers_in(messages))
            self._markers.clear()

    def _write(self, name: str, call: Callable[[], object], expected: object, after: Memories) -> bool:
        """Returns whether it was acknowledged. One that raised has happened either wholly or not at all."""
        try:
            result = call()
        except Unavailable:
            self.tally["writes that raised"] += 1
            [stored] = eventually("Redis to answer", lambda: [self._stored()])
            require(stored in (self.memories, after), "acknowledged", f"{self.name} differs from its model")
            self.memories = stored
            return False
        require(result == expected, "resends", f"{name} in {self.name} returned {result!r}, not {expected!r}")
        self.tally[f"{name} acknowledged"] += 1
        self.memories = after
        return True

    def _stored(self) -> Memories:
        return {memory.id: memory for memory in self._client.memories(self.name)}

    def compare(self) -> None:
        stored = self._stored()
        wrong = [(self.memories.get(id), stored.get(id)) for id in _differing(stored, self.memories)]
        require(not wrong, "acknowledged", f"{self.name} differs from its model: {wrong}")

    def _look_up(self) -> None:
        client, id = self._client, self._random.choice(_IDS)
        found = client.get(self.name, id), client.count(self.name), self.name in client.scopes()
        expected = self.memories.get(id), len(self.memories), bool(self.memories)
        require(found == expected, "acknowledged", f"{self.name} gave {found}, not {expected}")

    def turn(self, also: "Scope | None" = None) -> str:
        message = self.author.question()
        with also.lock if also else nullcontext():
            before = self._models(also)
            turn_id = self._client.submit_turn(
                self.name,
                message,
                also=[also.name] if also else [],
                deadline=_DEADLINE_SECONDS,
                explain=True,
                exhaustive=self._random.random() < 0.2,
            )
        self._jobs[turn_id] = _Job(message, time.monotonic() + _DEADLINE_SECONDS + 1, also, before)
        return turn_id

    def search(self, also: "Scope | None" = None) -> None:
        query, turn_id = self.author.question(), uuid.uuid4().hex
        search = Search(query=query, also=(also.name,) if also else (), deadline=_DEADLINE_SECONDS)
        self._client.store.jobs.submit(self.name, turn_id, search)
        self._jobs[turn_id] = _Job(query, time.monotonic() + _DEADLINE_SECONDS + 1, also, None)

    def collect(self) -> bool:
        """Check the turns and searches that have finished. Returns whether all have."""
        for turn_id, job in list(self._jobs.items()):
            with job.also.lock if job.also else nullcontext():
                if self._has_finished(turn_id, job):
                    self.gone |= markers_in(self._jobs.pop(turn_id).message)
        return not self._jobs

    def _has_finished(self, turn_id: str, job: _Job) -> bool:
        overdue = time.monotonic() > job.overdue_at
        try:
            reading = self._client.store.jobs.read(self.name, turn_id)
        except UnknownTurn:
            raise Violation("acknowledged", f"{self.name} lost a turn or a search") from None
        if reading.pending:
            require(not overdue, "turns", "one is pending past its deadline")
            return False
        require(reading.status != "failed", "turns", "one failed, though its input was good")
        now = self._models(job.also)
        if job.before is None:
            self.tally["results served"] += check_search(reading.search_result(), now)
        else:
            self.tally["memories served"] += check_turn(reading.selection(turn_id), job.before, now)
        self.tally[f"{'searches' if job.before is None else 'turns'} {reading.status}"] += 1
        self.tally["jobs with a shared scope"] += bool(job.also)
        return True

    def _models(self, also: "Scope | None") -> dict[str, Memories]:
        return {scope.name: scope.memories for scope in (self, also) if scope}


def _differing(one: Memories, other: Memories) -> list[str]:
    return [id for id in one.keys() | other.keys() if one.get(id) != other.get(id)]
