import pytest

from recallq import Conflict, Fact
from recallq.store.workers import Report
from tests.support.store_steps import claim, embed_all, entry, losing_every_reply


@pytest.fixture
def store(client):
    client.store.revisions.record_first(entry("first"))
    client.remember("alice", [Fact(id="a", text="old")])
    embed_all(client.store)
    return client.store


def active(store):
    store.sweep()
    return store.revisions.state().active.name


def switch(store, name):
    store.revisions.start(entry(name), automatic=True)
    embed_all(store, "bulk", store.revisions.state().building.generation)
    assert active(store) == name


def test_only_the_first_profile_is_recorded(store):
    assert not store.revisions.record_first(entry("second"))
    assert not store.revisions.is_recorded("second")


def test_activation_waits_for_every_vector_and_every_worker(client, store):
    store.workers.report("w", Report(queue="rerank", loaded={"first": True}, lanes=1))
    store.revisions.start(entry("second"), automatic=True)
    client.remember("bob", [Fact(text="written meanwhile")])
    assert embed_all(store, "bulk", "1") == ["old"]
    assert active(store) == "first"
    assert embed_all(store, "embed", "1") == ["written meanwhile"]
    assert active(store) == "first"
    store.workers.report("w", Report(queue="rerank", loaded={"first": True, "second": True}, lanes=1))
    assert active(store) == "second"


def test_a_parked_memory_blocks_activation_until_it_is_forgotten(client, store):
    store.revisions.start(entry("second"), automatic=True)
    store.vectors.backfill("1")
    lease, [item] = claim(store, "bulk", "1")
    store.vectors.park(lease, item, "bad")
    assert active(store) == "first"
    client.forget("alice", ["a"])
    assert active(store) == "second"


def test_a_second_start_names_the_switch_under_way(store):
    store.revisions.start(entry("second"), automatic=False)
    with pytest.raises(Conflict, match=r"a switch to second is under way.*reembed cancel"):
        store.revisions.start(entry("third"), automatic=True)


def test_rollback_misses_no_write(client, store):
    switch(store, "second")
    client.remember("alice", [Fact(id="b", text="new")])
    embed_all(store, "embed", "1")
    store.revisions.roll_back()
    assert active(store) == "second"
    assert embed_all(store, "bulk", "0") == []
    assert embed_all(store, "embed", "0") == ["new"]
    assert active(store) == "first"


def test_a_new_calibration_shares_the_vectors_and_can_be_dropped_safely(client, store):
    store.revisions.start(entry("recalibrated", revision="first"), automatic=True)
    assert active(store) == "recalibrated"
    store.revisions.drop_previous()
    store.revisions.finish_dropping()
    client.wait_embedded("alice", timeout=0)


def test_backfill_covers_a_large_scope_across_a_restart_of_redis(client, server, store):
    client.remember("big", [{"text": f"fact {n}"} for n in range(2500)])
    store.revisions.start(entry("second"), automatic=True)
    assert store.vectors.backfill("1")
    server.kill()
    server.start()
    embedded = [text for _ in range(4) for text in embed_all(store, "bulk", "1")]
    assert len(embedded) == len(set(embedded)) == 2501
    assert active(store) == "second"


def test_cancel_deletes_the_revision_and_fences_its_workers(client, server, store):
    client.remember("bob", [Fact(text="other")])
    store.revisions.start(entry("second"), automatic=True)
    store.vectors.backfill("1")
    lease, [early, late] = claim(store, "bulk", "1")
    store.vectors.save(lease, [(early, b"vector")])
    store.revisions.cancel()
    store.revisions.finish_dropping()
    store.vectors.save(lease, [(late, b"vector")])
    store.leases.release(lease)
    assert [key for key in server.dump() if ":r:1:" in key] == []


def test_a_switch_activates_though_some_write_is_always_unembedded(client):
    store = client.store
    store.revisions.record_first(entry("first"))
    store.revisions.start(entry("second"), automatic=True)
    store.vectors.backfill("1")
    client.remember("alice", [Fact(text="before")])
    lease, claimed = claim(store, generation="1")
    for _ in range(2):
        store.revisions.activate_if_ready()
    assert store.revisions.state().active.name == "first"
    client.remember("alice", [Fact(text="after")])
    store.vectors.save(lease, [(item, b"v") for item in claimed])
    store.revisions.activate_if_ready()
    assert store.revisions.state().active.name == "second"
    assert embed_all(store, generation="1") == ["after"]


def test_a_rollback_waits_only_until_it_is_as_far_as_the_active_revision(client):
    store = client.store
    store.revisions.record_first(entry("first"))
    store.revisions.start(entry("second"), automatic=True)
    store.vectors.backfill("1")
    store.revisions.activate_if_ready()
    client.remember("alice", [Fact(text="imported")], bulk=True)
    client.remember("alice", [Fact(text="new")])
    embed_all(store, generation="1")
    store.revisions.roll_back()
    store.revisions.activate_if_ready()
    assert store.revisions.state().active.name == "second"
    embed_all(store)
    store.revisions.activate_if_ready()
    assert store.revisions.state().active.name == "first"


def test_the_active_profile_can_be_recorded_again_with_moved_files(client):
    revisions = client.store.revisions
    revisions.record_first(entry("first"))
    revisions.start(entry("first").model_copy(update={"content": "moved"}), automatic=True)
    assert (revisions.profile("first"), revisions.state().building) == (b"moved", None)


@pytest.mark.parametrize("claimed", [False, True])
def test_a_write_of_metadata_does_not_let_a_switch_activate_early(client, store, claimed):
    store.revisions.start(entry("second"), automatic=True)
    store.vectors.backfill("1")
    lease, items = claim(store, "bulk", "1") if claimed else (None, [])
    for n in range(3):
        assert active(store) == "first"
        client.remember("alice", [Fact(id="a", text="old", metadata={"synced": n})])
    assert active(store) == "first"
    if claimed:  # The work in hand is not lost.
        store.vectors.save(lease, [(item, b"vector") for item in items])
    else:
        embed_all(store, "embed", "1")
    assert active(store) == "second"


def test_each_step_of_a_switch_answers_the_same_when_its_reply_is_lost(client):
    store, revisions = client.store, client.store.revisions
    client.remember("alice", [Fact(text="one"), Fact(text="two")])
    with losing_every_reply():
        assert revisions.record_first(entry("first"))
        revisions.start(entry("cancelled"), automatic=False)
        revisions.cancel()
        revisions.start(entry("second"), automatic=False)
        store.vectors.backfill("2")
        lease, [item] = claim(store, "bulk", "2", size=1)
        store.vectors.park(lease, item, "bad")
        store.leases.release(lease)
        assert store.vectors.retry() == 1
        assert embed_all(store, "embed", "2") + embed_all(store, "bulk", "2") == ["one", "two"]
        revisions.activate()
        assert embed_all(store) == ["one", "two"]
        revisions.roll_back()
        assert active(store) == "first"
        revisions.drop_previous()
        revisions.finish_dropping()
    assert store.status().embeddings == 4
