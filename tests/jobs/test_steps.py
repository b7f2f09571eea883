"""Loading an index and embedding a backlog take short steps, between which other scopes are served."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from recallq import Fact, Skill
from recallq.store.jobs import job_id
from tests.support.job_steps import SteppedWorker
from tests.support.samples import BOOK, CAR, DIET, DINNER, codes, filler, ids
from tests.support.store_steps import losing_every_reply


def steps_beside_bob(worker, turns):
    """Work until the turns are done. Bob keeps sending turns, and each waits for at most one round."""
    steps = 0
    while any(worker.is_pending(*turn) for turn in turns):
        worker.step()
        bobs = worker.client.submit_turn("bob", "When is the car due?")
        for _ in turns:
            if worker.is_pending("bob", bobs):
                worker.step()
        assert worker.client.selection("bob", bobs, timeout=0).status == "complete"
        steps += 1
        assert steps < 200
    return steps


@pytest.fixture
def bob(client, worker):
    client.remember("bob", [CAR])
    worker.embed()
    worker.select("bob", "Hello")


@pytest.mark.usefixtures("bob")
def test_another_scope_is_served_between_the_steps_of_a_cold_load(client, worker):
    worker.remember_unrelated("alice", filler(2000))
    client.remember("alice", [DIET])
    worker.embed()
    turn_id = client.submit_turn("alice", DINNER, deadline=600)
    assert steps_beside_bob(worker, [("alice", turn_id)]) > 1
    assert ids(client.selection("alice", turn_id))[0] == "diet"


@pytest.mark.usefixtures("bob")
def test_a_turn_sees_its_whole_backlog_and_another_scope_is_served_meanwhile(client, worker):
    client.remember("alice", [DIET, *filler(200)])
    turn_id = client.submit_turn("alice", DINNER, deadline=600)
    assert steps_beside_bob(worker, [("alice", turn_id)]) > 1
    selection = client.selection("alice", turn_id)
    assert (ids(selection)[0], codes(selection)) == ("diet", set())


def test_a_skill_with_many_examples_is_embedded_over_several_steps(client, worker):
    examples = [*(f"Reserve table number {number} " * 8 for number in range(12)), *BOOK.examples]
    client.remember("alice", [Skill(name=BOOK.name, description=BOOK.description, examples=examples)])
    turn_id, steps = client.submit_turn("alice", DINNER, deadline=600), 0
    while worker.is_pending("alice", turn_id):
        worker.step()
        steps += 1
    assert steps > 2
    worker.embed()
    restarted = SteppedWorker(client, worker.models.serving["first"])
    [skill] = client.selection("alice", turn_id).skills
    assert restarted.select("alice", DINNER).skills == [skill]


def test_a_turn_that_has_no_time_for_its_backlog_is_scored_and_warns(client, server, worker):
    client.remember("alice", [DIET])
    worker.embed()
    worker.select("alice", DINNER)
    client.remember("alice", filler(3))
    turn_id = client.submit_turn("alice", DINNER, deadline=600)
    server.redis.hincrby(
        f"recallq:job:{job_id('alice', turn_id)}", "submitted", -3_600_000
    )  # Most of its time has gone.
    worker.step()
    selection = client.selection("alice", turn_id, timeout=0)
    assert (selection.status, ids(selection), codes(selection)) == ("complete", ["diet"], {"backlog"})


def test_a_turn_does_not_wait_for_what_is_remembered_after_it(client, worker):
    client.remember("alice", [DIET])
    turn_id = client.submit_turn("alice", DINNER, deadline=600)
    for number in range(10):
        client.remember("alice", [Fact(text=f"Later fact {number}.{one} " * 20) for one in range(10)])
        worker.step()
    assert ids(client.selection("alice", turn_id, timeout=0))[0] == "diet"


def test_indexes_over_the_budget_load_beside_each_other_and_other_scopes(client, lite, worker):
    worker = SteppedWorker(client, lite, budget=1_000_000)
    client.remember("bob", [CAR])
    worker.embed()
    worker.select("bob", "Hello")
    for scope in ("alice", "carol", "dave"):
        worker.remember_unrelated(scope, filler(1200))  # about 2.5 MB each
    turns = [(scope, client.submit_turn(scope, DINNER, deadline=600)) for scope in ("alice", "carol", "dave")]
    steps_beside_bob(worker, turns)
    assert {client.selection(*turn).status for turn in turns} == {"complete"}


def test_a_shared_scope_is_loaded_once_for_all_that_name_it(client, worker):
    worker.remember_unrelated("team", filler(600))
    worker.select("alice", DINNER, also=["team"])
    turn_id = client.submit_turn("bob", DINNER, also=["team"])
    worker.step()
    assert not worker.is_pending("bob", turn_id)


def test_a_load_goes_on_where_an_expired_turn_left_it(client, worker):
    worker.remember_unrelated("alice", filler(1500))
    turn_id = client.submit_turn("alice", DINNER, deadline=1)
    for _ in range(2):
        worker.step()
    [warning] = client.selection("alice", turn_id).warnings
    assert (warning.code, "index was loading" in warning.message) == ("deadline", True)
    assert worker.select("alice", DINNER).status == "complete"


def test_facts_that_expire_at_once_take_no_place_before_they_are_swept(client, worker):
    soon = datetime.now(UTC) + timedelta(seconds=2)
    [vector] = worker.models.serving["first"].embedder.embed_queries([DINNER])
    client.remember("alice", [Fact(id=str(n), text=DINNER, expires_at=soon) for n in range(1100)], bulk=True)
    worker.embed("bulk", lambda texts: vector[None])
    client.remember("alice", [DIET, Fact(text="Never embedded.", expires_at=soon)])
    worker.select("alice", DINNER)
    time.sleep(max(0, (soon - datetime.now(UTC)).total_seconds()))
    selection = worker.select("alice", DINNER)
    assert (ids(selection)[0], codes(selection)) == ("diet", set())


def test_a_turn_of_many_steps_comes_out_the_same_when_every_reply_is_lost(client, worker):
    client.remember("alice", [DIET, *filler(60)])
    client.remember("bob", [CAR])
    with losing_every_reply():
        turns = [(scope, client.submit_turn(scope, DINNER, deadline=600)) for scope in ("alice", "bob")]
        for _ in range(20):
            worker.step()
    assert [client.selection(*turn, timeout=0).status for turn in turns] == ["complete"] * 2
    assert ids(client.selection(*turns[0])) == ids(worker.select("alice", DINNER))
    assert client.store.status().jobs["rerank"].finished["complete"] == 3
