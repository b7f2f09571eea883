"""A reply can be lost, and its call is then sent again. Here each call of a turn is sent twice."""

import pytest

from recallq import Fact
from recallq.requests import Turn
from tests.support.store_steps import claim_turn, select_everything


@pytest.fixture
def store(client):
    for scope in ("alice", "bob"):
        client.remember(scope, [Fact(id="diet", text="vegetarian")])
        client.submit_turn(scope, "hi", turn_id=scope)
    return client.store


def test_a_resent_submission_queues_nothing_more(store):
    assert store.jobs.submit("alice", "alice", Turn(message="hi")) > 0
    assert store.status().queues["rerank"].backlog == 2


def test_a_resent_claim_gets_the_same_job_and_leaves_the_next(store):
    lease, job = claim_turn(store)
    assert store.jobs.claim(lease, ["first"], 0).id == job.id
    assert claim_turn(store)[1].turn_id == "bob"
    assert select_everything(store, lease, job)


def test_a_resent_commit_has_the_same_answer_and_counts_once(store):
    lease, job = claim_turn(store)
    assert select_everything(store, lease, job)
    counted = store.status().jobs
    assert select_everything(store, lease, job)
    assert store.status().jobs == counted


def test_a_resent_giving_back_does_not_take_the_job_from_its_next_worker(store):
    lease, job = claim_turn(store)
    store.jobs.give_back(lease)
    [_, (next_lease, again)] = claim_turn(store), claim_turn(store)
    store.jobs.give_back(lease)
    assert again.id == job.id
    assert select_everything(store, next_lease, again)


def test_a_resent_release_neither_counts_a_failure_twice_nor_forgets_one(client, store):
    client.erase("bob")
    for failure in ["it raised", None] * 4 + ["it raised"]:
        assert client.selection("alice", "alice", timeout=0).status == "pending"
        lease, _ = claim_turn(store)
        for _ in range(2):
            store.leases.release(lease, failure)
    assert client.selection("alice", "alice", timeout=0).status == "failed"
