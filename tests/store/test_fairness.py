"""Which jobs are accepted, in what order they are claimed, and what waiting for them costs."""

import asyncio

import pytest

from recallq import AsyncClient, Client, Fact, Overloaded, limits
from tests.support.store_steps import claim_turn, select_everything


def flood(client, scope, message="hi"):
    """Submit turns until one is refused, and return how many were accepted."""
    client.remember(scope, [Fact(text="x")])
    for accepted in range(10_000):
        try:
            client.submit_turn(scope, message, deadline=600)
        except Overloaded:
            return accepted
    pytest.fail("no turn was refused")


def test_scopes_that_flood_leave_room_for_the_others(client, server, monkeypatch):
    monkeypatch.setenv("RECALLQ_MAX_WAITING", "200")
    with Client(server.url) as bounded:
        assert [flood(bounded, f"scope {number}") for number in range(30)] == [160] + [1] * 29


def test_one_scopes_long_messages_are_bounded_by_their_size(client):
    message = "x" * limits.MESSAGE_BYTES
    assert flood(client, "alice", message) == 127
    client.submit_turn("alice", "a short one still fits")
    select_everything(client.store, *claim_turn(client.store))
    assert flood(client, "alice", message) == 1


def test_a_quiet_scope_goes_ahead_of_all_that_flood_but_cannot_starve_them(client):
    noisy = [f"noisy {number}" for number in range(5)]
    for scope in [*noisy, "quiet"]:
        client.remember(scope, [Fact(text="x")])
    for scope in noisy * 3:
        client.submit_turn(scope, "hi")

    def serve():
        lease, job = claim_turn(client.store)
        select_everything(client.store, lease, job)
        return job.scopes[0].name

    assert [serve() for _ in noisy] == noisy
    order = []
    for _ in range(7):
        if order[-1:] in ([], ["quiet"]):
            client.submit_turn("quiet", "hi")
        order.append(serve())
    assert order == ["quiet", *noisy, "quiet"]


def test_a_job_that_is_given_back_stays_the_first_of_its_scope(client):
    for scope in ("alice", "bob"):
        client.remember(scope, [Fact(text="x")])
    first, second, bobs = (client.submit_turn(scope, "hi") for scope in ("alice", "alice", "bob"))
    client.store.jobs.give_back(claim_turn(client.store)[0])
    assert [claim_turn(client.store)[1].turn_id for _ in range(3)] == [bobs, first, second]


def test_waiting_turns_share_one_check_which_finds_what_was_not_announced(client, server, monkeypatch):
    monkeypatch.setattr("recallq.store.listener._CHECK_SECONDS", 0.05)
    client.remember("alice", [Fact(text="x")])
    turn_ids = [client.submit_turn("alice", "hi", deadline=600) for _ in range(200)]

    def calls(command):
        return server.redis.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]

    async def wait_for_all():
        async with AsyncClient(server.url) as waiter:
            server.redis.config_resetstat()
            selections = asyncio.gather(*(waiter.selection("alice", turn_id) for turn_id in turn_ids))
            while calls("hgetall") < 200 or calls("hget") < 5 * 200:
                await asyncio.sleep(0.05)
            assert calls("hgetall") == 200  # Each was read once, however often they were checked.
            for key in server.redis.scan_iter("*:job:*", _type="hash"):
                server.redis.hset(key, "status", "complete")
            return await asyncio.wait_for(selections, 60)

    assert {selection.status for selection in asyncio.run(wait_for_all())} == {"complete"}
