"""A turn that names further scopes, with the worker's part played by hand."""

import pytest

from recallq import Conflict, Fact
from recallq.outcomes import Outcome, StoredCandidate
from recallq.requests import Turn
from tests.support.store_steps import claim_turn


@pytest.fixture
def store(client):
    client.remember("alice", [Fact(id="diet", text="vegetarian"), Fact(id="name", text="Alice", pinned=True)])
    client.remember(
        "team", [Fact(id="diet", text="pizza Fridays"), Fact(id="name", text="Acme", pinned=True)]
    )
    client.remember("other", [Fact(id="secret", text="hidden"), Fact(id="name", text="Other", pinned=True)])
    return client.store


def submit(store, scope="alice", **options):
    store.jobs.submit(scope, "t", Turn(**{"message": "hi", "also": ["team"]} | options))


def finish(store, lease, job, versions=None):
    """Select the facts of the job's scopes that are not pinned."""
    candidates = [
        StoredCandidate(version=version, fate="selected") for version in versions or unpinned(store, job)
    ]
    return store.jobs.finish(lease, job, Outcome(status="complete", candidates=candidates, explained=True))


def unpinned(store, job):
    return [next(store.changes.versions(scope.source, "memories")) for scope in job.scopes]


def served(store, scope="alice"):
    return [(fact.scope, fact.id) for fact in store.jobs.read(scope, "t").selection("t").facts]


def test_a_selection_has_the_pinned_and_the_selected_facts_of_the_named_scopes_only(store):
    submit(store, also=["team", "alice", "team", "nobody"])
    lease, job = claim_turn(store)
    assert [scope.name for scope in job.scopes] == ["alice", "team"]
    submit(store, "other", also=[])
    finish(store, lease, job, unpinned(store, job) + unpinned(store, claim_turn(store)[1]))
    assert served(store) == [("alice", "name"), ("team", "name"), ("alice", "diet"), ("team", "diet")]
    explained = store.jobs.read("alice", "t").selection("t").explain
    assert [(one.scope, one.text) for one in explained] == [
        ("alice", "vegetarian"),
        ("team", "pizza Fridays"),
    ]


@pytest.mark.parametrize(("exclude", "left"), [(["name"], "team"), ([("team", "name")], "alice")])
def test_exclude_reaches_pinned_facts_of_its_own_scope_alone(store, exclude, left):
    submit(store, message=" ", exclude=exclude)
    assert served(store) == [(left, "name")]


def test_a_turn_of_an_empty_scope_is_served_from_the_further_ones(store):
    submit(store, "newcomer", exclude=["diet"])
    lease, job = claim_turn(store)
    assert Turn.model_validate_json(job.request).excluded("team") == {("newcomer", "diet")}
    assert finish(store, lease, job)
    assert served(store, "newcomer") == [("team", "name"), ("team", "diet")]


def test_a_forget_reaches_a_selection_of_another_scope_and_new_metadata_does_not(client, store):
    submit(store)
    finish(store, *claim_turn(store))
    client.remember("team", [Fact(id="diet", text="pizza Fridays", metadata={"seen": 1})])
    assert ("team", "diet") in served(store)
    client.forget("team", ["diet"])
    assert ("team", "diet") not in served(store)


@pytest.mark.parametrize("erased_after", ["submit", "claim", "finish"])
def test_erasing_a_shared_scope_leaves_the_turns_that_use_it_their_own_memories(
    client, server, store, erased_after
):
    def erase_if(step):
        if step == erased_after:
            client.erase("team")
            assert not any(word in str(server.dump()) for word in ("team", "pizza", "Acme"))
            client.remember("team", [Fact(id="name", text="a new team", pinned=True)])

    submit(store)
    erase_if("submit")
    lease, job = claim_turn(store)
    versions = unpinned(store, job)
    erase_if("claim")
    assert finish(store, lease, job, versions)
    erase_if("finish")
    assert served(store) == [("alice", "name"), ("alice", "diet")]


def test_erasing_the_own_scope_ends_a_turn_with_nothing_from_any_scope(client, store):
    submit(store)
    client.erase("alice")
    assert served(store) == []


def test_a_turn_id_cannot_be_reused_for_other_scopes(store):
    submit(store)
    with pytest.raises(Conflict):
        submit(store, also=["other"])


@pytest.mark.parametrize(
    "remove", [lambda client: client.forget("team", ["diet"]), lambda client: client.erase("team")]
)
def test_a_celery_result_is_withdrawn_by_any_of_its_scopes(client, server, store, remove):
    submit(store)
    finish(store, *claim_turn(store))
    store.celery_results.send_text("task", ["alice", "team"], lambda: client.selection("alice", "t"))
    assert b"pizza" in server.redis.get("celery-task-meta-task")
    remove(client)
    assert "pizza" not in str(server.dump())
    assert b"FAILURE" in server.redis.get("celery-task-meta-task")
