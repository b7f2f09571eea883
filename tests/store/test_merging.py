"""Memories that change: repeats, times, `replaces` and `update`."""

import unicodedata
from datetime import UTC, datetime, timedelta

import pytest

from recallq import Document, Fact, InvalidInput, Skill, limits
from recallq.errors import UnknownMemory
from recallq.memories import id_from_text
from tests.support.store_steps import before_call, claim_turn, embed_all, select_everything

THEN = datetime(2020, 5, 1, tzinfo=UTC)
EXTRAS = {"tags": ["t"], "metadata": {"a": 1}, "examples": ["Dinner?"], "expires_at": "2999-01-01T00:00Z"}
NFC, NFD = (unicodedata.normalize(form, "Zoë's café") for form in ("NFC", "NFD"))


@pytest.fixture
def update(client):
    return lambda id, /, **changes: client.store.memories.update("alice", id, changes)


def successors(client):
    return {fact.id: fact.replaced_by for fact in client.memories("alice")}


def test_a_repeat_loses_nothing_and_writes_nothing(client):
    fact = Fact(text="Allergic to nuts.", pinned=True, sensitive=True, **EXTRAS)
    [id] = client.remember("alice", [fact])
    first = client.get("alice", id)
    client.remember("alice", [Fact(text=fact.text), {"text": fact.text, "tags": None}])
    assert client.get("alice", id) == fact
    assert client.get("alice", id).updated_at == first.updated_at


def test_a_repeat_changes_what_it_names(client):
    client.remember("alice", [Fact(id="x", text="t", pinned=True, **EXTRAS)])
    client.remember("alice", [Fact(id="x", text="t", pinned=False, tags=[], metadata={"a": True})])
    stored = client.get("alice", "x")
    assert (stored.pinned, stored.tags, stored.examples) == (False, (), ("Dinner?",))
    assert stored.metadata["a"] is True
    client.remember("alice", [stored.model_copy(update={"metadata": {"a": 1}})])
    assert client.get("alice", "x").metadata["a"] is not True


def test_new_text_keeps_only_the_flags(client):
    client.remember("alice", [Fact(id="x", text="old", pinned=True, sensitive=True, **EXTRAS)])
    client.remember("alice", [Fact(id="x", text="new")])
    assert client.get("alice", "x") == Fact(id="x", text="new", pinned=True, sensitive=True)


def test_examples_are_embedded_again_only_when_they_change(client, update):
    client.remember("alice", [Fact(id="x", text="t", examples=["one"])])
    embed_all(client.store)
    client.remember("alice", [Fact(id="x", text="t", tags=["new"])])
    assert embed_all(client.store) == []
    update("x", examples=["two"])
    assert embed_all(client.store) == ["t"]


def test_times_default_to_the_writes_and_may_be_given(client):
    later = THEN + timedelta(days=1)
    client.remember(
        "alice", [Fact(id="new", text="a"), Fact(id="old", text="a", created_at=THEN, updated_at=later)]
    )
    new, old = client.get("alice", "new"), client.get("alice", "old")
    assert later < new.created_at == new.updated_at
    assert (old.created_at, old.updated_at) == (THEN, later)
    client.remember("alice", [Fact(id="new", text="b"), old.model_copy(update={"text": "b"})])
    assert [fact.created_at for fact in client.memories("alice")] == [THEN, new.created_at]
    assert all(fact.updated_at > new.updated_at for fact in client.memories("alice"))


def test_both_unicode_forms_are_one_fact_one_skill_and_one_tag(client):
    for form in (NFD, NFC):
        ids = client.remember("alice", [Fact(text=form, tags=[NFC, NFD]), Skill(name=form, description="d")])
        assert ids == [id_from_text(NFC), NFD]
    assert [memory.tags for memory in client.memories("alice")] == [(NFC,), ()]
    assert client.store.memories.count("alice", tags=[NFD]) == 1


def test_a_subclass_keeps_its_own_fields_in_metadata(client):
    class Sourced(Fact):
        pinned: bool = True
        source: str
        seen: datetime = THEN

    [id] = client.remember("alice", [Sourced(text="t", source="chat", metadata={"a": 1})])
    metadata = {"source": "chat", "seen": "2020-05-01T00:00:00Z", "a": 1}
    assert client.get("alice", id) == Fact(text="t", pinned=True, metadata=metadata)


@pytest.mark.parametrize("change", [{"tags": "work"}, {"text": " "}, {"sensitve": True}])
def test_what_model_copy_lets_through_is_refused(client, server, change):
    with pytest.raises(InvalidInput, match=rf"memories\.0\.{next(iter(change))}"):
        client.remember("alice", [Fact(text="t").model_copy(update=change)])
    assert server.dump() == {}


def test_a_retired_fact_is_kept_and_never_served(client):
    client.remember("alice", [Fact(id="pinned", text="a", pinned=True), Fact(id="selected", text="b")])
    turn_id = client.submit_turn("alice", "Where do I live?")
    select_everything(client.store, *claim_turn(client.store))
    client.remember("alice", [Fact(id="new", text="c", replaces=["pinned", "selected"])])
    assert successors(client) == {"pinned": "new", "selected": "new", "new": None}
    assert client.selection("alice", turn_id).facts == []
    client.remember("alice", [Fact(id="selected", text="b")])
    client.forget("alice", ["new"])
    assert successors(client) == {"pinned": "new", "selected": "new"}
    turn_id = client.submit_turn("alice", "Where do I live?")
    select_everything(client.store, *claim_turn(client.store))
    assert client.selection("alice", turn_id).facts == []


def test_a_history_can_be_replayed_and_copied(client):
    history = [Fact(id="a", text="a"), *(Fact(id=new, text=new, replaces=[old]) for old, new in ("ab", "bc"))]
    client.remember("alice", history[::-1])
    for fact in history:
        client.remember("alice", [fact])
        assert successors(client) == {"a": "b", "b": "c", "c": None}
    client.forget("alice", ["b"])
    client.remember("bob", client.memories("alice"))
    assert [dict(fact) for fact in client.memories("bob")] == [
        dict(fact) for fact in client.memories("alice")
    ]


def test_a_retired_fact_holds_again_when_it_replaces_a_live_one(client, update):
    client.remember("alice", [Fact(id="vienna", text="v"), Fact(id="graz", text="g", replaces=["vienna"])])
    client.remember("alice", [Fact(id="vienna", text="v", replaces=["graz"])])
    assert successors(client) == {"vienna": None, "graz": "vienna"}
    assert update("graz", replaced_by=None).replaced_by is None


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ([{"id": "x", "replaces": ["a", "unknown"]}], r"memories\.0\.replaces\.1: the scope has no fact"),
        ([{"id": "x", "replaces": ["skill"]}], "the id of a skill"),
        ([{"id": "x", "replaces": ["x"]}], "cannot replace itself"),
        ([{"id": "x", "replaces": ["y"]}, {"id": "y", "replaces": ["x"]}], "circle"),
        ([{"id": "b", "replaced_by": "a"}], "circle"),
        ([{"id": "x", "replaces": ["a"] * (limits.REPLACES + 1)}], "replaces.* 256"),
        ([{"id": "x", "replaces": ["a"] * limits.REPLACES}] * 40, "replaces.* 10,000"),
        ([{"id": "x", "examples": ["e"] * (limits.FACT_EXAMPLES + 1)}], "examples.* 16"),
    ],
    ids=range(8),
)
def test_a_bad_replacement_writes_nothing(client, server, facts, message):
    stored = [
        Fact(id="a", text="a", replaced_by="b"),
        Fact(id="b", text="b"),
        Skill(name="skill", description="d"),
    ]
    client.remember("alice", stored)
    before = server.dump()
    with pytest.raises(InvalidInput, match=message):
        client.remember("alice", [{"text": "t"} | fact for fact in facts])
    assert server.dump() == before


def test_an_update_changes_only_what_it_names(client, update):
    fact = Fact(text="t", sensitive=True, **EXTRAS)
    others = [Skill(name="s", description="d", body="b\nb"), Document(id="d", text="text")]
    client.remember("alice", [fact, *others])
    updated = update(fact.id, text="new", sensitive=False, expires_at=None)
    assert updated == Fact(id=fact.id, text="new", **EXTRAS | {"expires_at": None})
    assert dict(updated) == dict(client.get("alice", fact.id))
    for memory in others:
        update(memory.id, tags=["new"])
        assert client.get("alice", memory.id) == memory.model_copy(update={"tags": ("new",)})


@pytest.mark.parametrize("change", [{"text": None}, {"body": "b"}, {"id": "y"}, {"replaced_by": "x"}])
def test_an_update_checks_the_whole_record(client, update, change):
    client.remember("alice", [Fact(id="x", text="t")])
    with pytest.raises(InvalidInput, match=next(iter(change))):
        update("x", tags=["new"], **change)
    assert client.get("alice", "x") == Fact(id="x", text="t")


@pytest.mark.parametrize("erase", [False, True])
def test_an_update_never_brings_back_what_was_forgotten_meanwhile(client, server, update, erase):
    client.remember("alice", [Fact(id="x", text="secret")])
    remove = (lambda: client.erase("alice")) if erase else (lambda: client.forget("alice", ["x"]))
    with before_call("staging.write", remove), pytest.raises(UnknownMemory):
        update("x", tags=["new"])
    assert "secret" not in str(server.dump())
    assert server.redis.keys("recallq:write:*") == []


def test_two_updates_at_once_both_take_effect(client, update):
    client.remember("alice", [Fact(id="x", text="t")])
    with before_call("staging.write", lambda: update("x", pinned=True)):
        assert update("x", tags=["new"]) == Fact(id="x", text="t", pinned=True, tags=["new"])


def test_a_selection_follows_many_edits_of_metadata_and_an_erase_leaves_no_link(client, server, update):
    client.remember("alice", [Fact(id="x", text="t")])
    turn_id = client.submit_turn("alice", "anything")
    select_everything(client.store, *claim_turn(client.store))
    for n in range(20):
        update("x", metadata={"n": n})
    assert [fact.metadata for fact in client.selection("alice", turn_id).facts] == [{"n": 19}]
    update("x", sensitive=True)
    assert client.selection("alice", turn_id).facts == []
    client.erase("alice")
    assert server.redis.keys("recallq:s:*") == []
