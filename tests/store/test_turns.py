import json
import time

import pytest

from recallq import Client, Conflict, Fact, InvalidInput, Overloaded, UnknownTurn, limits
from recallq.store.jobs import job_id
from tests.support.store_steps import claim_turn, lapse, select_everything


@pytest.fixture
def alice(client):
    client.remember("alice", [Fact(id="diet", text="vegetarian"), Fact(id="pet", text="has a cat")])
    return client


def ids(selection):
    return [fact.id for fact in selection.facts]


def test_a_turn_expires_at_its_deadline_with_every_worker_down(alice, server):
    alice.remember("alice", [Fact(id="name", text="Alice", pinned=True)])
    selection = alice.select("alice", "a private message", deadline=0.05)
    assert selection.status == "expired"
    assert [(fact.id, fact.score) for fact in selection.facts] == [("name", None)]
    assert [warning.code for warning in selection.warnings] == ["deadline"]
    assert "private message" not in str(server.dump())


def test_a_message_is_deleted_at_its_deadline_even_if_nobody_reads(alice, server):
    alice.submit_turn("alice", "a private message", deadline=0.01)
    time.sleep(0.05)
    assert "private message" not in str(server.dump())


def test_finishing_a_turn_ends_its_lease(alice, server):
    alice.submit_turn("alice", "hi")
    lease, job = claim_turn(alice.store)
    assert server.redis.keys("*:leases")
    assert select_everything(alice.store, lease, job)
    assert (server.redis.keys("*:leases"), lease.items) == ([], [])


def test_pending_empty_and_unknown_turns_are_told_apart(alice):
    assert alice.selection("alice", alice.submit_turn("alice", "hi"), timeout=0).status == "pending"
    empty = alice.select("nobody", "hi")
    assert (empty.status, empty.facts) == ("complete", [])
    with pytest.raises(UnknownTurn):
        alice.selection("alice", "never submitted")


def test_a_blank_message_gets_the_pinned_facts_at_once(alice):
    alice.remember("alice", [Fact(id="name", text="Alice", pinned=True)])
    selection = alice.selection("alice", alice.submit_turn("alice", " \n"), timeout=0)
    assert (selection.status, ids(selection)) == ("complete", ["name"])


def test_a_retry_is_the_same_turn_and_other_text_is_refused(alice):
    for _ in range(2):
        assert alice.submit_turn("alice", "hi", turn_id="t") == "t"
    assert alice.store.status().queues["rerank"].backlog == 1
    with pytest.raises(Conflict, match="turn_id"):
        alice.submit_turn("alice", "bye", turn_id="t")


def test_two_scopes_with_the_same_ids_each_see_their_own(alice):
    alice.remember("bob", [Fact(id="diet", text="eats anything")])
    for scope in ("alice", "bob"):
        alice.submit_turn(scope, f"I am {scope}", turn_id="t")
        select_everything(alice.store, *claim_turn(alice.store))
    assert [fact.text for fact in alice.selection("bob", "t").facts] == ["eats anything"]
    assert [fact.text for fact in alice.selection("alice", "t").facts] == ["vegetarian", "has a cat"]


def test_a_stored_selection_does_not_serve_or_name_a_forgotten_fact(alice, server):
    turn_id = alice.submit_turn("alice", "hi")
    select_everything(alice.store, *claim_turn(alice.store))
    alice.forget("alice", ["diet"])
    selection = alice.selection("alice", turn_id)
    assert ids(selection) == [candidate.id for candidate in selection.explain] == ["pet"]
    assert "diet" not in str(server.dump())


def test_erasing_a_scope_ends_its_turns_with_nothing_selected(alice):
    turn_id = alice.submit_turn("alice", "hi")
    lease, job = claim_turn(alice.store)
    alice.erase("alice")
    alice.remember("alice", [Fact(id="diet", text="vegan now")])
    assert not select_everything(alice.store, lease, job)
    selection = alice.selection("alice", turn_id, timeout=0)
    assert (selection.status, selection.facts) == ("complete", [])


def test_the_first_final_status_wins(alice):
    turn_id = alice.submit_turn("alice", "hi", deadline=1)
    lease, job = claim_turn(alice.store)
    assert alice.selection("alice", turn_id).status == "expired"
    assert not select_everything(alice.store, lease, job)
    assert alice.selection("alice", turn_id).facts == []


def test_a_turn_that_keeps_killing_workers_fails_with_its_pinned_facts(alice, server):
    alice.remember("alice", [Fact(id="name", text="Alice", pinned=True)])
    turn_id = alice.submit_turn("alice", "hi")
    while claim_turn(alice.store)[1]:
        lapse(server, alice.store)
    selection = alice.selection("alice", turn_id, timeout=0)
    assert (selection.status, ids(selection), selection.warnings[0].code) == ("failed", ["name"], "error")


def test_hopeless_turns_give_way_unscored(alice):
    hopeless = alice.submit_turn("alice", "first", deadline=20)
    alone = alice.submit_turn("alice", "second", deadline=20)
    assert claim_turn(alice.store, needed_seconds=60)[1].turn_id == alone
    assert alice.selection("alice", hopeless, timeout=0).status == "expired"


def test_turns_are_refused_past_the_bounds_and_a_flood_starves_nobody(alice, server, monkeypatch):
    monkeypatch.setenv("RECALLQ_MAX_WAITING", "4")
    monkeypatch.setenv("RECALLQ_MAX_WAITING_PER_SCOPE", "3")
    client = Client(server.url)
    client.remember("bob", [Fact(text="x")])
    flood = [client.submit_turn("alice", "hi") for _ in range(3)]
    with pytest.raises(Overloaded, match="of this scope"):
        client.submit_turn("alice", "hi")
    quiet = client.submit_turn("bob", "hi")
    with pytest.raises(Overloaded, match="add workers"):
        client.submit_turn("bob", "hi")
    assert [claim_turn(client.store)[1].turn_id for _ in range(4)] == [flood[0], quiet, *flood[1:]]


def test_a_turn_still_finishes_when_redis_is_full(alice, server):
    turn_id = alice.submit_turn("alice", "hi")
    server.redis.config_set("maxmemory", 1)
    select_everything(alice.store, *claim_turn(alice.store))
    assert ids(alice.selection("alice", turn_id)) == ["diet", "pet"]


@pytest.mark.parametrize(
    "options",
    [
        {"message": "x" * (limits.MESSAGE_BYTES + 1)},
        {"history": ["x"] * (limits.HISTORY + 1)},
        {"history": ["x" * limits.MESSAGE_BYTES] * 17},
        {"history": "one string"},
        {"deadline": 0},
        {"deadline": float("nan")},
        {"turn_id": ""},
        {"histroy": []},
    ],
    ids=range(8),
)
def test_a_bad_turn_names_its_field_and_is_not_queued(alice, options):
    with pytest.raises(InvalidInput, match=f"^{next(iter(options))}"):
        alice.submit_turn("alice", **{"message": "hi"} | options)
    assert alice.store.status().queues["rerank"].backlog == 0


def test_new_metadata_keeps_a_fact_in_a_turn_under_way_but_a_new_flag_does_not(client):
    client.remember("alice", [Fact(id=id, text=id) for id in ("seen", "guarded", "pinned")])
    turn_id = client.submit_turn("alice", "anything")
    assert select_everything(client.store, *claim_turn(client.store))
    edits = [Fact(id="seen", text="seen", metadata={"times": times}) for times in (1, 2)]
    flags = [
        Fact(id="guarded", text="guarded", sensitive=True),
        Fact(id="pinned", text="pinned", pinned=True),
    ]
    client.remember("alice", edits + flags)
    served = [(fact.id, fact.metadata) for fact in client.selection("alice", turn_id).facts]
    assert served == [("pinned", {}), ("seen", {"times": 2})]


def test_a_turn_as_store_format_1_left_it_is_scored_and_read(alice, server):
    alice.submit_turn("alice", "hi", turn_id="t")
    key = f"recallq:job:{job_id('alice', 't')}"
    server.redis.hdel(key, "kind", "also", "excluded", "last_version")
    lease, job = claim_turn(alice.store)
    assert select_everything(alice.store, lease, job)
    version = next(alice.store.changes.versions(job.source, "memories"))
    outcome = {"status": "complete", "verdicts": [{"version": version, "fate": "selected", "score": 1.5}]}
    server.redis.hset(key, "outcome", json.dumps(outcome))
    assert [(fact.scope, fact.id, fact.score) for fact in alice.selection("alice", "t").facts] == [
        ("alice", "diet", 1.5)
    ]
