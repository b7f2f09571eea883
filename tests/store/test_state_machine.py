"""Any order of the store's operations, against a model. A fact's text stands in for its vector."""

from contextlib import nullcontext

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from recallq import Fact, InvalidInput
from recallq.errors import UnknownMemory
from recallq.store.changes import Source
from tests.support.leaks import erase_and_check_for_leaks
from tests.support.store_steps import (
    claim,
    claim_turn,
    embed_all,
    entry,
    lapse,
    losing_every_reply,
    select_everything,
)

SCOPES = ("a", "a:b")
scopes, ids = st.sampled_from(SCOPES), st.sampled_from("xyz")
queues = st.sampled_from(["embed", "bulk"])


class Machine(RuleBasedStateMachine):
    def __init__(self, client, server):
        super().__init__()
        server.redis.flushall()
        self.client, self.store, self.server = client, client.store, server
        self.store.revisions.record_first(entry("first"))
        self.texts = {scope: {} for scope in SCOPES}
        self.successors = {scope: {} for scope in SCOPES}
        self.claims, self.turns, self.written = [], [], 0

    @property
    def state(self):
        return self.store.revisions.state()

    def served(self, *scopes):
        return {
            (scope, id): text
            for scope in scopes
            for id, text in self.texts[scope].items()
            if id not in self.successors[scope]
        }

    @rule(scope=scopes, id=ids, repeat=st.booleans(), bulk=st.booleans())
    def remember(self, scope, id, repeat, bulk):
        self.written += 1
        text = (repeat and self.texts[scope].get(id)) or f"<text {self.written}>"
        self.client.remember(scope, [Fact(id=id, text=text, metadata={"n": self.written})], bulk=bulk)
        if text != self.texts[scope].get(id) or self.successors[scope].get(id) not in self.texts[scope]:
            self.successors[scope].pop(id, None)
        self.texts[scope][id] = text

    @rule(scope=scopes, id=ids, old=ids)
    def replace(self, scope, id, old):
        self.written += 1
        texts, successors, text = self.texts[scope], self.successors[scope], f"<text {self.written}>"
        refused = old == id or old not in texts
        with pytest.raises(InvalidInput) if refused else nullcontext():
            self.client.remember(scope, [{"id": id, "text": text, "replaces": [old]}])
        if not refused:
            successors.pop(id, None)
            texts[id], successors[old] = text, id

    @rule(scope=scopes, id=ids, field=st.sampled_from(["text", "metadata", "replaced_by"]))
    def update(self, scope, id, field):
        self.written += 1
        value = {"text": f"<text {self.written}>", "metadata": {"n": self.written}, "replaced_by": None}[
            field
        ]
        with nullcontext() if id in self.texts[scope] else pytest.raises(UnknownMemory):
            self.store.memories.update(scope, id, {field: value})
        if field == "replaced_by":
            self.successors[scope].pop(id, None)
        elif field == "text" and id in self.texts[scope]:
            self.texts[scope][id] = value

    @rule(scope=scopes, id=ids)
    def forget(self, scope, id):
        assert self.client.forget(scope, [id]) == bool(self.texts[scope].pop(id, None))
        self.successors[scope].pop(id, None)

    @rule(scope=scopes)
    def erase(self, scope):
        assert self.client.erase(scope) == len(self.texts[scope])
        self.texts[scope].clear()
        self.successors[scope].clear()

    @rule(queue=queues, data=st.data())
    def claim(self, queue, data):
        generation = data.draw(st.sampled_from([slot.generation for slot in self.state.live]))
        self.store.vectors.backfill(generation)
        self.claims.append(claim(self.store, queue, generation))

    @precondition(lambda self: self.claims)
    @rule(data=st.data())
    def commit(self, data):
        """The claim stays on the list, so it may be committed late, or twice."""
        lease, claimed = data.draw(st.sampled_from(self.claims))
        self.store.vectors.save(lease, [(item, item.memory.text.encode()) for item in claimed])
        self.store.leases.release(lease)

    @rule()
    def lose_every_lease(self):
        lapse(self.server, self.store)

    @precondition(lambda self: self.state.active.profile == "first")
    @rule(named=st.lists(scopes, min_size=1, unique=True))
    def select(self, named):
        turn_id = self.client.submit_turn(named[0], "anything", also=named[1:], deadline=600)
        if any(self.texts[scope] for scope in named):
            assert select_everything(self.store, *claim_turn(self.store))
        assert self.selected(named[0], turn_id) == self.served(*named)
        self.turns.append((named, turn_id))

    def selected(self, scope, turn_id):
        return {(fact.scope, fact.id): fact.text for fact in self.client.selection(scope, turn_id).facts}

    @rule(onward=st.booleans())
    def switch(self, onward):
        revisions, state = self.store.revisions, self.state
        if state.building:
            revisions.activate() if onward else revisions.cancel()
        elif state.previous:
            revisions.roll_back() if onward else revisions.drop_previous()
        else:
            revisions.start(entry("second" if state.active.profile == "first" else "first"), automatic=onward)

    def vectors(self, slot, scope):
        epoch = self.server.redis.hget("recallq:epochs", scope) or b""
        source = Source(slot.generation, epoch.decode())
        versions = list(self.store.changes.versions(source, "memories"))
        stored = self.store.changes.memories(source, versions) if versions else []
        return {one.memory.id: one.vectors.decode() for one in stored}

    @invariant()
    def the_store_matches_the_model(self):
        for scope, texts in self.texts.items():
            facts = list(self.client.memories(scope))
            assert {fact.id: fact.text for fact in facts} == texts
            assert {fact.id: fact.replaced_by for fact in facts if fact.replaced_by} == self.successors[scope]
            assert all(self.vectors(slot, scope).items() <= texts.items() for slot in self.state.live)
        for named, turn_id in self.turns:
            assert self.selected(named[0], turn_id).items() <= self.served(*named).items()

    def teardown(self):
        """Whatever came before, all that was acknowledged gets embedded, and nothing else is left."""
        lapse(self.server, self.store)
        self.store.vectors.retry()
        for slot in (live := self.state.live):
            for queue in ("embed", "bulk"):
                while embed_all(self.store, queue, slot.generation):
                    pass
        assert all(self.vectors(slot, scope) == self.texts[scope] for slot in live for scope in SCOPES)
        dump = str(self.server.dump())
        kept = {text for texts in self.texts.values() for text in texts.values()}
        assert {text for n in range(self.written + 1) if (text := f"<text {n}>") in dump} == kept
        self.store.revisions.finish_dropping()
        erase_and_check_for_leaks(self.client, self.server)


@pytest.mark.parametrize(("network", "runs"), [(nullcontext, 40), (losing_every_reply, 10)])
def test_any_order_of_operations_keeps_the_guarantees(client, server, network, runs):
    server.redis.config_set("appendonly", "no")
    options = settings(derandomize=True, max_examples=runs, stateful_step_count=40, deadline=None)
    with network():
        run_state_machine_as_test(lambda: Machine(client, server), settings=options)
