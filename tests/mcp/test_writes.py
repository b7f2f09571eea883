"""What the assistant may not write, and that it is told."""

import pytest

from recallq import AsyncClient, Document, Fact, Skill
from tests.mcp.test_server import calls
from worker.mcp import Scopes, create_server


@pytest.fixture
def call(client, server):
    def call(name, **arguments):
        tools = create_server(AsyncClient(server.url), lambda _: Scopes(scope="alice"))
        return calls(tools, (name, arguments))[0]

    return call


def test_skills_and_documents_are_only_read(call, client):
    memories = [
        Fact(id="f", text="f"),
        Skill(name="deploy", description="d"),
        Document(id="manual", text="m"),
    ]
    client.remember("alice", memories)
    assert "only facts" in call("update", id="manual", text="Overwritten.")
    assert "only facts" in call("forget", ids=["f", "deploy"])
    assert list(client.memories("alice")) == memories


def test_a_sensitive_fact_cannot_be_brought_into_every_answer(call, client):
    client.remember("alice", [Fact(id="debt", text="Alice owes 9,000 euros.", sensitive=True)])
    assert "is sensitive" in call("update", id="debt", pinned=True)
    assert not client.get("alice", "debt").pinned


def test_an_expiry_in_the_past_is_refused_and_null_is_no_value(call, client):
    stored = call("remember", text="Alice is in Lisbon.", sensitive=None, pinned=None, expires_at=None)
    assert "it is now 20" in call("update", **stored, expires_at="2020-01-01T00:00Z")
    assert "it is now 20" in call("remember", text="Alice is in Porto.", expires_at="2020-01-01T00:00Z")
    assert call("update", **stored, sensitive=None, expires_at="2999-01-01T00:00Z") == stored
    assert client.get("alice", stored["id"]).expires_at.year == 2999


def test_repeating_a_retired_fact_says_how_to_restore_it(call, client):
    brno = call("remember", text="Alice lives in Brno.")
    graz = call("remember", text="Alice lives in Graz.", replaces=[brno["id"]])
    assert f"{graz['id']} has replaced" in call("remember", text="Alice lives in Brno.")
    assert call("remember", text="Alice lives in Brno.", replaces=[graz["id"]]) == brno
    assert client.get("alice", brno["id"]).replaced_by is None
