"""What an edit and a replacement leave behind."""

import pytest

from recallq import Fact, InvalidInput, Skill

NUTS = "Alice is allergic to nuts."


@pytest.mark.parametrize("sensitive", [False, True])
def test_repeating_a_facts_first_text_does_not_undo_an_edit(client, sensitive):
    [id] = client.remember("alice", [Fact(text=NUTS, tags=["food"], sensitive=sensitive)])
    edited = client.update("alice", id, text="Alice is allergic to nuts and shellfish.")
    [repeat] = client.remember("alice", [Fact(text=NUTS)])
    assert client.remember("alice", [{"text": NUTS, "sensitive": False}]) == [repeat]
    assert list(client.memories("alice")) == [edited, Fact(id=repeat, text=NUTS, sensitive=sensitive)]


def test_naming_the_id_brings_the_first_text_back(client):
    [id] = client.remember("alice", [Fact(text=NUTS)])
    client.update("alice", id, text="Alice is allergic to shellfish.")
    client.remember("alice", [Fact(id=id, text=NUTS)])
    assert list(client.memories("alice")) == [Fact(text=NUTS)]


@pytest.mark.parametrize(
    ("fields", "sensitive"),
    [
        ({}, True),
        ({"id": "new"}, True),
        ({"sensitive": False}, True),
        ({"id": "new", "sensitive": False}, False),
    ],
)
def test_the_successor_of_a_sensitive_fact_is_sensitive(client, fields, sensitive):
    client.remember("alice", [Fact(id="old", text="Alice takes 50 mg of sertraline.", sensitive=True)])
    successor = Fact(text="Alice takes 100 mg of sertraline.", replaces=["old"], **fields)
    [id] = client.remember("alice", [successor])
    assert client.get("alice", id).sensitive is sensitive

    client.update("alice", id, sensitive=False)
    client.remember("alice", [successor])
    assert not client.get("alice", id).sensitive


def test_sensitive_passes_along_a_chain_in_any_order(client):
    chain = [Fact(id="c", text="c", replaces=["b"]), Fact(id="b", text="b", replaces=["a"])]
    client.remember("alice", [*chain, Fact(id="a", text="a", sensitive=True)])
    assert client.get("alice", "c").sensitive


@pytest.mark.parametrize(("successor", "cause"), [("typo", "no fact with that id"), ("deploy", "of a skill")])
def test_a_fact_is_not_retired_in_favour_of_something_that_is_no_fact(client, successor, cause):
    client.remember("alice", [Fact(id="nuts", text=NUTS), Skill(name="deploy", description="Deploys.")])
    with pytest.raises(InvalidInput, match=f"replaced_by: .*{cause}"):
        client.update("alice", "nuts", replaced_by=successor)
    assert client.get("alice", "nuts").replaced_by is None


def test_a_retired_fact_can_be_edited_after_its_successor_is_forgotten(client):
    client.remember("alice", [Fact(id="old", text="a"), Fact(id="new", text="b", replaces=["old"])])
    client.forget("alice", ["new"])
    assert client.update("alice", "old", tags=["t"], replaced_by="new").replaced_by == "new"


def test_a_retired_fact_that_is_said_again_holds_once_its_successor_is_gone(client):
    [old] = client.remember("alice", [Fact(text="Alice lives in Brno.", tags=["home"])])
    client.remember("alice", [Fact(id="new", text="Alice lives in Graz.", replaces=[old])])
    client.forget("alice", ["new"])
    exported = client.get("alice", old)
    client.remember("alice", [exported])
    assert client.get("alice", old).replaced_by == "new"
    client.remember("alice", [Fact(text="Alice lives in Brno.")])
    assert client.get("alice", old) == Fact(text="Alice lives in Brno.", tags=["home"])


@pytest.mark.parametrize("value", [b"\xff", object()])
def test_a_subclasss_field_that_is_no_json_is_refused(client, value):
    class Sourced(Fact):
        source: object

    with pytest.raises(InvalidInput, match=r"memories\.0\.metadata: .* must be JSON"):
        client.remember("alice", [Sourced(text=NUTS, source=value)])
