import pytest

from recallq import Document, Fact, NotEmbedded
from recallq.store.changes import Source
from recallq.store.records import digest
from tests.support.store_steps import claim, embed_all, lapse


def facts(*texts):
    return [Fact(id=text, text=text) for text in texts]


def texts(claimed):
    return [item.memory.text for item in claimed]


def test_claims_rotate_across_scopes(client):
    client.remember("flood", facts("a1", "a2", "a3"))
    client.remember("quiet", facts("b1"))
    assert embed_all(client.store) == ["a1", "b1", "a2", "a3"]


def test_the_end_of_a_backlog_is_shared_with_a_busy_worker(client):
    client.remember("alice", facts(*"abcdefgh"))
    claim(client.store, size=1)
    assert [embed_all(client.store) for _ in range(3)] == [["b", "c", "d", "e"], ["f", "g"], ["h"]]


def test_text_that_is_replaced_while_it_is_embedded_gets_the_new_vector(client, server):
    client.remember("alice", [Fact(id="x", text="text A")])
    lease, [old] = claim(client.store)
    client.remember("alice", [Fact(id="x", text="text B")])
    client.store.vectors.save(lease, [(old, b"vector of A")])
    assert embed_all(client.store) == ["text B"]
    assert "of A" not in str(server.dump())


@pytest.mark.parametrize("delete", [lambda c: c.forget("alice", ["x"]), lambda c: c.erase("alice")])
def test_a_late_commit_brings_nothing_back(client, server, delete):
    client.remember("alice", facts("x", "y"))
    lease, [x, _] = claim(client.store)
    delete(client)
    client.store.vectors.save(lease, [(x, b"late vector")])
    assert "late vector" not in str(server.dump())


def test_work_whose_lease_lapsed_is_fenced_and_retried_alone(client, server):
    client.remember("alice", facts("a", "b"))
    lease, claimed = claim(client.store)
    client.remember("alice", facts("c", "d"))
    lapse(server, client.store)
    client.store.vectors.save(lease, [(item, b"stale") for item in claimed])
    assert [embed_all(client.store) for _ in range(3)] == [["a"], ["b"], ["c", "d"]]


def test_a_renewed_lease_is_kept(client, server):
    client.remember("alice", facts("a"))
    lease, _ = claim(client.store)
    server.redis.zadd("recallq:r:0:embed:leases", {lease.token: 0})
    client.store.leases.renew(lease)
    client.store.sweep()
    assert embed_all(client.store) == []


def test_only_work_that_keeps_failing_alone_is_parked(client, server):
    client.remember("alice", facts("poison", "innocent"))
    for _ in range(5):
        assert "poison" in texts(claim(client.store)[1])
        lapse(server, client.store)
    assert embed_all(client.store) == ["innocent"]
    [parked] = client.store.vectors.parked()
    assert (parked.scope, parked.id) == ("alice", "poison")
    assert "died" in parked.reason
    with pytest.raises(NotEmbedded, match="parked"):
        client.wait_embedded("alice")
    assert client.store.vectors.retry() == 1
    assert embed_all(client.store) == ["poison"]


def test_pauses_and_outages_do_not_count_against_the_work(client, server):
    client.remember("alice", facts("a", "b"))
    for _ in range(10):
        lease, claimed = claim(client.store)
        assert texts(claimed) == ["a", "b"]
        lapse(server, client.store)
        client.store.leases.release(lease)
    assert client.store.vectors.parked() == []


def test_the_sweeper_replaces_a_lost_wake_up(client, server):
    client.remember("alice", facts("a"))
    assert server.redis.delete("recallq.embed") == 1
    client.store.sweep()
    client.store.sweep()
    assert server.redis.llen("recallq.embed") == 1


def test_a_window_that_is_committed_twice_adds_its_passages_once(client):
    store = client.store
    client.remember("alice", [Document(text="long " * 400)])
    for cut, next_window, times in (("one", (1024, "{}"), 2), ("two", None, 1)):
        lease, [document] = claim(store)
        for _ in range(times):
            store.vectors.save_passages(
                lease, document, {digest(cut): b"v"}, [(digest(cut), cut)], next_window
            )
        store.leases.release(lease)
    [stored] = store.changes.documents(Source("0", document.epoch), [document.version]).values()
    assert stored.cuts == [b"one", b"two"]
