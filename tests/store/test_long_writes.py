"""A write that takes several calls is still all or nothing, and writes leave room for turns."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from recallq import Conflict, Fact, InvalidInput, Unavailable, limits
from recallq.store.changes import Source
from tests.support.store_steps import before_call, claim, embed_all, losing_every_reply

BATCH = [Fact(id=str(n), text=f"secret {n}") for n in range(600)]  # three pages


class Died(BaseException):
    pass


def die():
    raise Died


def count(client):
    return client.store.memories.count("alice")


def test_nothing_shows_before_the_last_page_and_nothing_stays_of_a_writer_that_died(client, server):
    with before_call("staging.abandon", die), before_call("staging.write", die, 3), pytest.raises(Died):
        client.remember("alice", BATCH)
    assert (count(client), list(client.scopes())) == (0, [])
    assert {server.redis.ttl(key) > 0 for key in server.redis.keys("recallq:write:*")} == {True}
    client.erase("alice")
    assert "secret" not in str(server.dump())


@pytest.mark.parametrize("finisher", ["reader", "forget", "sweep"])
def test_others_finish_a_committed_write_whose_writer_died(client, finisher):
    with before_call("staging.apply_page", die, 2), pytest.raises(Died):
        client.remember("alice", BATCH)
    assert client.store.status().memories == 250
    if finisher == "reader":
        assert client.get("alice", "599")
    elif finisher == "forget":
        assert client.forget("alice", ["599"]) == 1
    while finisher == "sweep" and client.store.sweep():
        pass
    assert client.store.status().memories == 600 - (finisher == "forget")


def test_a_write_starts_again_if_its_lock_lapses(client, server):
    with before_call("staging.write", lambda: server.redis.delete(*server.redis.keys("recallq:write:*")), 2):
        client.remember("alice", BATCH)
    assert list(client.memories("alice")) == BATCH


def test_other_writes_to_the_scope_wait_for_a_long_one(client):
    with ThreadPoolExecutor(1) as pool:
        forgets = []
        with before_call(
            "staging.write", lambda: forgets.append(pool.submit(client.forget, "alice", ["0"])), 2
        ):
            client.remember("alice", BATCH)
        assert forgets[0].result() == 1
    assert count(client) == 599


def test_an_erase_stops_an_import_between_two_pages(client, server):
    importer = client.importer()
    importer.remember("alice", [Fact(text="first")])
    with before_call("staging.write", lambda: client.erase("alice"), 2), pytest.raises(Conflict):
        importer.remember("alice", BATCH)
    assert "secret" not in str(server.dump())


def test_a_limit_counts_across_pages(client, server):
    with pytest.raises(InvalidInput, match="pinned: 257"):
        client.remember("alice", BATCH + [Fact(text=str(n), pinned=True) for n in range(limits.PINNED + 1)])
    assert server.dump() == {}


def test_a_long_write_whose_replies_are_lost_happens_once(client):
    importer = client.importer()
    importer.remember("alice", [Fact(id="0", text="other")])
    with losing_every_reply():
        importer.remember("alice", BATCH)
        assert (importer.replaced, list(client.memories("alice"))) == (1, BATCH)
        assert client.forget("alice", [fact.id for fact in BATCH[:300]]) == 300
        assert client.erase("alice") == 300


def test_imports_then_their_embedding_then_other_writes_stop_before_turns_do(client, server):
    def fill_to(share):
        server.redis.config_set("maxmemory", int(server.redis.info()["used_memory"] / share))

    server.redis.setrange("ballast", 20_000_000, "x")
    client.remember("alice", [Fact(text="one"), Fact(text="two")], bulk=True)
    fill_to(0.82)
    with pytest.raises(Unavailable, match="Redis is full"):
        client.remember("alice", [Fact(text="three")], bulk=True)
    assert len(claim(client.store, "bulk", size=1)[1]) == 1
    fill_to(0.87)
    assert embed_all(client.store, "bulk") == []
    with pytest.raises(Unavailable, match="Redis is full"):
        client.remember("alice", BATCH)  # Its vectors would not fit.
    client.remember("alice", [Fact(text="four")])
    fill_to(0.91)
    with pytest.raises(Unavailable, match="Redis is full"):
        client.remember("alice", [Fact(text="five")])
    assert embed_all(client.store) == ["four"]
    client.submit_turn("alice", "still served")
    server.redis.delete("ballast")


def test_many_expired_memories_go_in_pages_and_are_not_loaded_meanwhile(client):
    gone = {"expires_at": "2001-01-01T00:00Z"}
    client.remember("alice", [Fact(id="live", text="live"), *(dict(fact) | gone for fact in BATCH)])
    [(epoch, versions)] = client.store.revisions.sample(scopes=1, limit=1000).items()
    source = Source("0", epoch)
    assert [one.memory.id for one in client.store.changes.memories(source, versions, unembedded=True)] == [
        "live"
    ]
    gaps = client.store.changes.gaps(source, "memories", 0)
    assert gaps.total == len(gaps.waiting) == count(client) == 1
    assert [client.store.sweep() for _ in range(3)] == [True, True, False]
    assert client.store.status().memories == 1
