"""A request for duplicates takes short steps, between which other scopes' searches are served."""

import pytest

from recallq import Fact, Unavailable
from recallq.requests import Duplicates, Search
from recallq.waiting import for_duplicates
from tests.support.job_steps import SteppedWorker

TEXTS = ["Ann has a dog.", "Ann plays chess.", "Ann has a dog", "Ann owns a dog."]


@pytest.fixture
def searcher(client, lite, worker, monkeypatch):
    """It compares one fact a step, and has its indexes loaded."""
    monkeypatch.setattr("worker.jobs.duplicates._PAIRS_AT_ONCE", 0)
    facts = [
        Fact(id=str(n), text=text, pinned=n == 2, examples=["Plan a trip"] * (n == 3))
        for n, text in enumerate(TEXTS)
    ]
    searcher = SteppedWorker(client, lite, "search")
    for scope in ("ann", "bob"):
        client.remember(scope, facts)
        searcher.embed()
        groups_of(searcher, scope)
    return searcher


def groups_of(searcher, scope, turn_id=None):
    groups = for_duplicates(searcher.store, scope, Duplicates(), turn_id).result(meanwhile=searcher.step)
    return [[fact.id for fact in group] for group in groups]


def test_another_scope_is_searched_while_facts_are_compared(client, searcher):
    jobs = client.store.jobs
    jobs.submit("ann", "review", Duplicates())
    searcher.step()
    jobs.submit("bob", "search", Search(query="dog"))
    searcher.step()
    assert (jobs.read("ann", "review").status, jobs.read("bob", "search").status) == ("pending", "complete")
    client.forget("ann", ["2"])
    assert groups_of(searcher, "ann", "review") == [["0", "3"]]


def test_a_request_after_one_that_ran_out_of_time_sees_what_was_written_since(client, searcher):
    late = Duplicates(deadline=1)
    client.store.jobs.submit("ann", "late", late)
    searcher.step()
    with pytest.raises(Unavailable, match="give it a longer one"):
        for_duplicates(client.store, "ann", late, "late").result()
    client.remember("ann", [Fact(id="4", text="Ann plays chess")])
    assert groups_of(searcher, "ann") == [["0", "2", "3"], ["1", "4"]]


def test_facts_that_differ_in_a_number_are_no_duplicates(client, searcher):
    texts = ["Bob's shelf 1 holds 4 jars.", "Bob's shelf 2 holds 4 jars.", "Bob's shelf 1 has 4 jars."]
    client.remember("shelves", [Fact(id=str(n), text=text) for n, text in enumerate(texts)])
    assert groups_of(searcher, "shelves") == [["0", "2"]]
