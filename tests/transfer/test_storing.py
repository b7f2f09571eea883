

from recallq import Document, Fact, limits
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
