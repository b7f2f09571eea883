"""A scope's traffic, and a model of what was acknowledged.

One thread drives each scope, so the model is exact: whatever a read returns must equal it.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from chaos.texts import Author, markers_in
from chaos.violations import Violation, eventually, require
from recallq import Client, Document, Fact, Skill
from recallq.client import submit_search
from recallq.errors import Unavailable, UnknownTurn
from recallq.results import SearchResult, Selection

Memory = Fact | Skill | Document
Memories = dict[str, Memory]

_IDS = [f"m{n}" for n in range(10)]  # fewer than a shortlist holds, so a turn considers every fact
_DEADLINE_SECONDS = 120


class _Job(NamedTuple):
    message: str
    overdue_at: float
    memories: Memories | None  # as they were when a turn was submitted; None for a search


class Scope:
    def __init__(self, client: Client, name: str, seed: int) -> None:
        self._client, self.name = client, name
        self._random = Random(f"{seed} {name}")
        self.author = Author(name, self._random)
        self.memories: Memories = {}
        self.gone: set[str] = set()  # markers that no key may hold any more
        self.tally = Counter[str]()
        self._markers = defaultdict[str, set[str]](set)  # of every text that was ever sent under an id
        self._jobs: dict[str, _Job] = {}

    def step(self) -> None:
        """Do one random thing, as a backend would."""
        weights: dict[Callable[[], object], int] = {
            self._add: 35,
            self._touch: 15,
            lambda: self.forget(self._random.sample(_IDS, 2)): 12,
            self._erase: 2,
            self.turn: 15,
            self.search: 8,
            self.compare: 13,
        }
        with suppress(Unavailable):
            self._random.choices(list(weights), list(weights.values()))[0]()
            self.collect()

    def _add(self) -> None:
        kinds = [self.author.fact] * 3 + [self.author.skill, self.author.document]
        ids = self._random.sample(_IDS, self._random.randint(1, 3))
        self.remember([self._random.choice(kinds)(id) for id in ids], bulk=self._random.random() < 0.2)

    def _touch(self) -> None:
        """Repeat a memory, change only its metadata, or edit a part of a document."""
        if self.memories:
            memory = self.memories[self._random.choice(sorted(self.memories))]
            changes: list[dict[str, object]] = [{}, {"metadata": {"note": self.author.marker()}}]
            if isinstance(memory, Document):
                changes.append({"text": memory.text[memory.text.rindex("# ") :] + self.author.section()})
            self.remember([memory.model_copy(update=self._random.choice(changes))])

    def remember(self, memories: Sequence[Memory], *, bulk: bool = False) -> bool:
        for memory in memories:
            self._markers[memory.id] |= markers_in(memory)
        after = self.memories | {memory.id: memory for memory in memories}
        return self._write("remember", partial(self._client.remember, self.name, memories, bulk=bulk), after)

    def forget(self, ids: Sequence[str]) -> bool:
        after = {id: memory for id, memory in self.memories.items() if id not in ids}
        if acknowledged := self._write("forget", partial(self._client.forget, self.name, ids), after):
            self.gone.update(*(self._markers.pop(id, ()) for id in ids))
        return acknowledged

    def _erase(self) -> None:
        if self._write("erase", partial(self._client.erase, self.name), {}):
            self.gone.update(
                *self._markers.values(), markers_in([job.message for job in self._jobs.values()])
            )
            self._markers.clear()

    def _write(self, name: str, call: Callable[[], object], after: Memories) -> bool:
        """Returns whether it was acknowledged. One that raised has happened either wholly or not at all."""
        try:
            call()
        except Unavailable:
            self.tally["writes that raised"] += 1
            [stored] = eventually("Redis to answer", lambda: [self._stored()])
            require(stored in (self.memories, after), "acknowledged", f"{self.name} differs from its model")
            self.memories = stored
            return False
        self.tally[f"{name} acknowledged"] += 1
        self.memories = after
        return True

    def _stored(self) -> Memories:
        return {memory.id: memory for memory in self._client.memories(self.name)}

    def compare(self) -> None:
        require(self._stored() == self.memories, "acknowledged", f"{self.name} differs from its model")

    def turn(self) -> None:
        message = self.author.question()
        turn_id = self._client.submit_turn(self.name, message, deadline=_DEADLINE_SECONDS, explain=True)
        self._jobs[turn_id] = _Job(message, time.monotonic() + _DEADLINE_SECONDS + 1, self.memories)

    def search(self) -> None:
        query = self.author.question()
        turn_id = submit_search(self._client.store, self.name, query, {"deadline": _DEADLINE_SECONDS})
        self._jobs[turn_id] = _Job(query, time.monotonic() + _DEADLINE_SECONDS + 1, None)

    def collect(self) -> bool:
        """Check the turns and searches that have finished. Returns whether all have."""
        for turn_id, job in list(self._jobs.items()):
            overdue = time.monotonic() > job.overdue_at
            try:
                reading = self._client.store.jobs.read(self.name, turn_id)
            except UnknownTurn:
                raise Violation("acknowledged", f"{self.name} lost a turn or a search") from None
            require(not (reading.pending and overdue), "turns", "one is pending past its deadline")
            if reading.pending:
                continue
            if job.memories is None:
                status = self._check_search(reading.search_result())
            else:
                status = self._check_turn(reading.selection(turn_id), job.memories)
            require(status != "failed", "turns", "one failed, though its input was good")
            self.tally[f"{'searches' if job.memories is None else 'turns'} {status}"] += 1
            self.gone |= markers_in(self._jobs.pop(turn_id).message)
        return not self._jobs

    def _check_turn(self, selection: Selection, before: Memories) -> str:
        for served in [*selection.facts, *selection.skills]:
            known = self.memories.get(served.id)
            same = known and known.model_dump() == served.model_dump(exclude={"score"})
            require(same, "forgotten", f"a turn of {self.name} served {served.id} as it no longer is")
            self.tally["memories served"] += 1
        if selection.status == "complete" and not selection.warnings:
            due = {id for id, old in before.items() if old.kind == "fact" and self.memories.get(id) == old}
            seen = {candidate.id for candidate in selection.explain} | {fact.id for fact in selection.facts}
            require(due <= seen, "turns", f"a turn of {self.name} silently missed {sorted(due - seen)}")
        return selection.status

    def _check_search(self, result: SearchResult) -> str:
        for passage in result.passages:
            known = self.memories.get(passage.document_id)
            same = isinstance(known, Document) and known.text[passage.start : passage.end] == passage.text
            require(
                same, "forgotten", f"a search of {self.name} served {passage.document_id} as it no longer is"
            )
            self.tally["passages served"] += 1
        return result.status
