"""The tasks of one event loop read their jobs together."""

import asyncio
from unittest import mock

from recallq import AsyncClient, Fact, Unavailable, UnknownTurn


def read_all(server, turns, prepare=lambda waiter: None):
    async def main():
        async with AsyncClient(server.url) as waiter:
            prepare(waiter)
            reads = (waiter.selection(*turn) for turn in turns)
            return await asyncio.gather(*reads, return_exceptions=True)

    return asyncio.run(main())


def test_many_turns_take_few_calls_and_another_scope_does_not_wait_for_them(client, server):
    turns = [(scope, client.submit_turn(scope, "")) for scope in ["alice"] * 300 + ["bob"]]
    spy = mock.Mock(wraps=client.store.jobs.read_page)
    selections = read_all(server, turns, lambda waiter: setattr(waiter.store.jobs, "read_page", spy))
    assert [selection.turn_id for selection in selections] == [turn_id for _, turn_id in turns]
    assert spy.call_count == 4
    assert turns[-1] in spy.call_args_list[0].args[0]


def test_each_task_gets_its_own_result_when_they_do_not_fit_one_call(client, server):
    client.remember("alice", [Fact(text=f"Fact {number}.", pinned=True) for number in range(256)])
    client.remember("bob", [Fact(text="Bob's.", pinned=True)])
    turns = [(scope, client.submit_turn(scope, "")) for scope in ["alice", "bob"] * 10]
    unknown, *selections = read_all(server, [("bob", "no such turn"), *turns])
    assert isinstance(unknown, UnknownTurn)
    assert [len(selection.facts) for selection in selections] == [256, 1] * 10


def test_every_task_learns_of_an_outage_from_one_try(client, server):
    turns = [("alice", client.submit_turn("alice", "")) for _ in range(150)]
    down = mock.Mock(side_effect=Unavailable("down"))
    errors = read_all(server, turns, lambda waiter: setattr(waiter.store.jobs, "read_page", down))
    assert ({type(error) for error in errors}, down.call_count) == ({Unavailable}, 1)


def test_a_cancelled_task_leaves_the_others_their_results(client, server):
    turn_id = client.submit_turn("alice", "")

    async def main():
        async with AsyncClient(server.url) as waiter:
            first, second = (asyncio.create_task(waiter.selection("alice", turn_id)) for _ in range(2))
            await asyncio.sleep(0)
            first.cancel()
            return await asyncio.wait_for(second, 30)

    assert asyncio.run(main()).status == "complete"
