"""One scope's finished jobs cannot fill Redis."""

import pytest

from recallq import Fact, Overloaded, UnknownTurn
from recallq.store.jobs import job_id


def finished_turns(client, count):
    return [client.submit_turn("alice", "") for _ in range(count)]


def make_old(server, turn_ids):
    with server.redis.pipeline() as pipeline:
        for turn_id in turn_ids:
            pipeline.hincrby(f"recallq:job:{job_id('alice', turn_id)}", "submitted", -60_000)
        pipeline.execute()


@pytest.fixture
def fill_to(server):
    server.redis.setrange("ballast", 60_000_000, "x")
    server.redis.expire("ballast", 600)
    yield lambda share: server.redis.config_set("maxmemory", int(server.redis.info()["used_memory"] / share))
    server.redis.config_set("maxmemory", 0)


def test_old_results_give_way_only_when_room_is_short_and_a_waiting_turn_stays(client, server, fill_to):
    client.remember("alice", [Fact(text="x")])
    waiting = client.submit_turn("alice", "hi", deadline=600)
    old = finished_turns(client, 150)
    make_old(server, [waiting, *old])
    finished_turns(client, 1)
    assert {client.selection("alice", turn_id).status for turn_id in old} == {"complete"}

    fill_to(0.8)
    recent = finished_turns(client, 150)
    for turn_id in old:
        with pytest.raises(UnknownTurn):
            client.selection("alice", turn_id)
    assert {client.selection("alice", turn_id).status for turn_id in recent} == {"complete"}
    assert client.selection("alice", waiting, timeout=0).status == "pending"


def test_a_flood_is_refused_before_it_takes_the_last_room_from_the_others(client, fill_to):
    finished_turns(client, 1)
    fill_to(0.855)
    with pytest.raises(Overloaded, match="recent results of this scope"):
        finished_turns(client, 2000)
    client.remember("bob", [Fact(text="x")])
    assert client.selection("bob", client.submit_turn("bob", "hi"), timeout=0).status == "pending"
