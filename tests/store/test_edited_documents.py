"""What stays searchable, and what is embedded again, when a document is edited. Each line is a passage."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recallq import Document
from recallq.outcomes import Outcome, StoredCandidate
from recallq.requests import Search
from recallq.store.changes import Source
from recallq.store.edits import kept_spans
from recallq.store.leases import Lease
from recallq.store.records import digest
from tests.support.store_steps import claim, entry

LINES = [
    f"Line {n} of the journal says something about the number {n * n}, at some length." for n in range(60)
]


def save(client, lines, **fields):
    client.remember("alice", [Document(id="d", text="\n".join(lines) + "\n", **fields)])


def embed_window(store, meanwhile=lambda: None):
    """Returns the lines that had to be embedded, or None if there was no work."""
    lease, claimed = claim(store)
    for document in claimed:
        cuts = {}
        for line in re.finditer(r"(.+)\n", document.window.decode()):
            span = {"start": document.first + line.start(1), "end": document.first + line.end(1)}
            cuts[digest(line[1])] = span | {"headings": [], "text": line[1]}
        missing = store.vectors.missing(lease, document, list(cuts))
        meanwhile()
        after = None if document.first + len(document.window) >= document.length else (span["end"] + 1, "{}")
        encoded = [(name, json.dumps(cut, separators=(",", ":"))) for name, cut in cuts.items()]
        store.vectors.save_passages(
            lease, document, {name: name.encode() for name in missing}, encoded, after
        )
        store.leases.release(lease)
        return [cuts[name]["text"] for name in missing]
    return None


def embed_rest(store):
    return [line for lines in iter(lambda: embed_window(store), None) for line in lines]


def source_of(client):
    [epoch] = client.store.revisions.sample(scopes=1, limit=1)
    return Source("0", epoch)


def indexed(client):
    changes, source = client.store.changes, source_of(client)
    documents = changes.documents(source, list(changes.versions(source, "passages")))
    return {version: document for version, document in documents.items() if document}


def searchable(client):
    """The passages' texts, after checking their offsets and vectors."""
    text, found = client.get("alice", "d").text, []
    for document in indexed(client).values():
        cuts = [json.loads(cut) for cut in document.cuts]
        assert all(text[cut["start"] : cut["end"]] == cut["text"] for cut in cuts)
        assert document.vectors.decode() == "".join(digest(cut["text"]) for cut in cuts)
        found += [cut["text"] for cut in cuts]
    return found


@pytest.fixture
def embedded(client):
    save(client, LINES)
    assert embed_rest(client.store) == LINES
    return client


def test_unchanged_passages_stay_searchable_through_several_edits(embedded):
    first = ["A new start.", *LINES[:20], *LINES[21:40], "A new middle.", *LINES[40:]]
    save(embedded, first)
    assert searchable(embedded) == LINES[:20] + LINES[21:]
    assert embed_window(embedded.store) == ["A new start."]
    save(embedded, second := [*first[:5], *first[6:], "A new end."], title="Renamed")
    save(embedded, second, title="Renamed", tags=["new"])
    assert searchable(embedded) == LINES[:4] + LINES[5:20] + LINES[21:]
    assert embed_rest(embedded.store) == ["A new middle.", "A new end."]
    assert searchable(embedded) == second


def test_an_index_that_follows_the_log_sees_interim_passages_come_and_go(embedded):
    changes, source = embedded.store.changes, source_of(embedded)
    steps = [
        lambda: save(embedded, LINES[1:]),
        lambda: save(embedded, LINES[2:]),
        lambda: embed_rest(embedded.store),
    ]
    for step in steps:
        before, (cursor, _) = indexed(embedded).keys(), changes.since(source, "passages", None)
        step()
        assert before ^ indexed(embedded).keys() <= changes.since(source, "passages", cursor)[1]


def test_a_search_can_read_interim_passages_after_the_document_is_finished(embedded, server):
    store = embedded.store
    store.revisions.record_first(entry("first"))
    save(embedded, ["A new start.", *LINES])
    [interim] = indexed(embedded)
    store.jobs.submit("alice", "id", Search(query="anything"))
    job = store.jobs.claim(lease := Lease("search"), ["first"], 0)
    embed_rest(store)
    found = StoredCandidate(version=interim, passage=0, fate="selected")
    store.jobs.finish(lease, job, Outcome(status="complete", candidates=[found]))
    [passage] = store.jobs.read("alice", "id").search_result().passages
    assert (passage.text, passage.start) == (LINES[0], len("A new start.\n"))
    embedded.forget("alice", ["d"])
    assert "journal" not in str(server.dump())


def test_a_document_that_grows_between_any_two_windows_gets_finished(client):
    embedded = []
    for size in range(50, 60):
        save(client, LINES[:size])
        embedded += embed_window(client.store)
    assert len(embedded) == len(set(embedded))
    assert searchable(client)[:50] == LINES[:50]


def test_vectors_are_kept_though_an_edit_overtakes_them(client):
    save(client, LINES)
    overtaken = embed_window(client.store, lambda: save(client, ["A new start.", *LINES]))
    assert embed_rest(client.store) == ["A new start.", *LINES[len(overtaken) :]]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 300), st.text(max_size=9)), max_size=5))
def test_kept_spans_are_true_in_order_and_miss_little(edits):
    old = new = "\n".join(LINES)
    for at, removed, added in edits:
        new = new[:at] + added + new[at + removed :]
    spans = kept_spans(old, new)
    assert all(old[start:end] == new[start + shift : end + shift] for start, end, shift in spans)
    for moved in (0, 1):
        bounds = [bound + moved * shift for start, end, shift in spans for bound in (start, end)]
        assert bounds == sorted(bounds)
    assert sum(end - start for start, end, _ in spans) >= len(old) - sum(300 + edit[1] for edit in edits)
