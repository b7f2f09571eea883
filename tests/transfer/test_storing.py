import random

import pytest

from recallq import Document, Fact, limits
from tests.support.import_files import read
from worker.transfer.imports import BadRow, Row
from worker.transfer.imports.report import Report
from worker.transfer.imports.storing import Erased, Stored, store_rows


def rows(memories, scope="alice"):
    return [Row(scope, memory, f"a.csv:{line}") for line, memory in enumerate(memories, 1)]


def test_mixed_scopes_are_batched_and_the_last_row_of_an_id_wins(client):
    mixed = [Row(f"user-{n % 2}", Fact(id=str(n % 10), text=f"Fact {n}"), "") for n in range(100)]
    assert list(store_rows(client.importer(), mixed)) == [Stored("user-0", 50), Stored("user-1", 50)]
    assert client.get("user-1", "9").text == "Fact 99"


def test_large_documents_are_batched_by_size(client):
    documents = [Document(id=str(n), text="word " * limits.MIB) for n in range(2)]
    assert list(store_rows(client.importer(), rows(documents))) == [Stored("alice", 1)] * 2


def test_rows_that_the_store_refuses_are_named_and_their_neighbours_kept(client):
    facts = [Fact(text=f"Fact {n}", pinned=n < limits.PINNED + 2) for n in range(300)]
    bad = [row for row in store_rows(client.importer(), rows(facts)) if isinstance(row, BadRow)]
    assert [row.place for row in bad] == ["a.csv:257", "a.csv:258"]
    assert "over the limit of 256" in bad[0].cause
    assert len(list(client.memories("alice"))) == 298


def test_a_scope_erased_during_an_import_stays_erased_and_the_others_go_on(client):
    facts = [Fact(text=f"Fact {n}") for n in range(600)]
    outcomes = store_rows(client.importer(), rows(facts) + rows(facts[:1], "bob"))
    first = next(outcomes)
    client.erase("alice")
    assert list(outcomes) == [Stored("bob", 1), Erased("alice", 600 - first.rows)]
    assert list(client.scopes()) == ["bob"]


def test_an_erased_scopes_rows_count_as_neither_imported_nor_bad():
    report = Report()
    for outcome in Stored("alice", 250), Stored("bob", 1), Erased("alice", 350):
        report.add(outcome)
    assert report.as_json() == {"imported": 1, "bad": 0, "bad_rows": [], "erased": {"alice": 600}}


@pytest.mark.parametrize("seed", range(3))
def test_facts_replace_each_other_in_any_order_and_across_batches(client, seed):
    facts = [Fact(id=str(n), text=f"Home {n}", replaces=[str(n - 1)] if n % 100 else []) for n in range(600)]
    random.Random(seed).shuffle(facts)
    for _ in range(2):
        assert (
            sum(
                stored.rows
                for stored in store_rows(client.importer(), rows(facts))
                if isinstance(stored, Stored)
            )
            == 600
        )
        successors = {int(fact.id): fact.replaced_by for fact in client.memories("alice")}
        assert successors == {n: str(n + 1) if (n + 1) % 100 else None for n in range(600)}


def test_a_circle_or_an_unknown_id_in_replaces_is_a_bad_row(client):
    links = {"a": ["b"], "b": ["a"], "c": ["absent"], "d": ["e"], "e": []}
    facts = [Fact(id=name, text=name, replaces=older) for name, older in links.items()]
    bad = [row for row in store_rows(client.importer(), rows(facts)) if isinstance(row, BadRow)]
    assert sorted(row.place for row in bad) == ["a.csv:1", "a.csv:2", "a.csv:3"]
    assert {fact.id: fact.replaced_by for fact in client.memories("alice")} == {"d": None, "e": "d"}


@pytest.mark.parametrize(
    ("name", "repeat"),
    [
        ("a.jsonl", '{"text": "Has asthma", "id": "a", "pinned": null}'),
        ("a.json", '[{"memory": "Has asthma", "id": "a", "metadata": null}]'),
        ("a.csv", "id,text,pinned,sensitive,tags\na,Has asthma,,,\n"),
    ],
)
def test_a_row_clears_only_the_flags_that_it_names(client, tmp_path, name, repeat):
    def stored_after(name, content):
        list(store_rows(client.importer(), read(tmp_path / name, content)[0]))
        fact = client.get("alice", "a")
        return fact.pinned, fact.sensitive, fact.tags

    client.remember("alice", [Fact(id="a", text="Has asthma", pinned=True, sensitive=True, tags=["health"])])
    assert stored_after(name, repeat) == (True, True, ("health",))
    assert stored_after("b.csv", "id,text,pinned\na,Has asthma,no\n") == (False, True, ("health",))
