import itertools
import json
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from recallq import Client, Conflict, Document, Fact, InvalidInput, NotEmbedded, Skill, Unavailable, limits
from tests.support.store_steps import claim, embed_all

AWKWARD = ["a:b", "a", "b", "*", "{x}", "a b", "../x", "Žofie", " ", "\0", "-", "+", "(a", "all", "0"]


def test_each_kind_comes_back_as_it_was_stored(client):
    extras = {
        "tags": ["a", "ž"],
        "metadata": {"n": [1, 2.5, None, 2**70]},
        "expires_at": "2999-01-01T00:00+02:00",
    }
    memories = [
        Fact(id="f", text='He said "hi"\0\n</s>', pinned=True, sensitive=True, **extras),
        Skill(name="s", description="d", examples=["e1", "e2"], body="b", **extras),
        Document(id="d", title="t", text="# 北京\n\ntext", **extras),
    ]
    assert client.remember("alice", memories) == ["f", "s", "d"]
    assert list(client.memories("alice")) == memories
    assert [client.get("alice", id) for id in "fsdx"] == [*memories, None]


def test_awkward_scopes_and_ids_never_collide(client):
    for scope in AWKWARD:
        client.remember(scope, [Fact(id=id, text=f"<{scope}|{id}>") for id in AWKWARD])
    assert sorted(client.scopes()) == sorted(AWKWARD)
    assert client.erase("*") == len(AWKWARD)
    assert client.forget("a", ["*"]) == 1
    for scope, id in itertools.product(AWKWARD, AWKWARD):
        gone = scope == "*" or (scope, id) == ("a", "*")
        assert client.get(scope, id) == (None if gone else Fact(id=id, text=f"<{scope}|{id}>"))


def test_only_exact_repeats_merge(client):
    texts = ["allergic to nuts", "not allergic to nuts", "allergic to nuts"]
    first, second, third = client.remember("alice", [Fact(text=text) for text in texts])
    assert first == third != second
    assert len(list(client.memories("alice"))) == 2


@pytest.mark.parametrize("repeat", [{}, {"sensitive": False}, {"tags": ["new"]}])
def test_a_repeat_never_clears_sensitive(client, repeat):
    [id] = client.remember("alice", [Fact(text="has migraines", sensitive=True)])
    client.remember("alice", [Fact(text="has migraines", **repeat)])
    assert client.get("alice", id) == Fact(text="has migraines", **repeat | {"sensitive": True})


def test_sensitive_is_cleared_only_on_purpose(client):
    client.remember("alice", [Fact(id="x", text="t", sensitive=True), Fact(id="x", text="t")])
    assert client.get("alice", "x").sensitive
    client.remember("alice", [Fact(id="x", text="t", sensitive=False)])
    assert not client.get("alice", "x").sensitive


def test_half_a_surrogate_pair_does_not_spoil_the_batch(client):
    ids = client.remember("alice", [Fact(text="hi \ud83d"), Fact(text="fine")])
    assert [client.get("alice", id).text for id in ids] == ["hi \ufffd", "fine"]


def test_unchanged_text_is_not_embedded_again(client):
    client.remember("alice", [Fact(id="x", text="old")])
    assert embed_all(client.store) == ["old"]
    client.remember("alice", [Fact(id="x", text="old"), Fact(id="x", text="old", tags=["new"])])
    assert embed_all(client.store) == []
    client.wait_embedded("alice", timeout=0)
    client.remember("alice", [Fact(id="x", text="new")])
    with pytest.raises(NotEmbedded, match="1 memories are not embedded"):
        client.wait_embedded("alice", timeout=0)


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        ({"text": "x" * (limits.FACT_BYTES + 1)}, "text: 16,385 bytes is over the limit of 16,384"),
        ({"text": "ž" * (limits.FACT_BYTES // 2 + 1)}, "text: 16,386 bytes"),
        ({"text": " \n"}, "text: is blank"),
        ({"text": "x", "sensitve": True}, "sensitve"),
        ({"text": "x", "id": "\ud83d"}, "id: holds half"),
        ({"text": "x", "tags": "work"}, "tags"),
        ({"text": "x", "tags": ["t"] * (limits.TAGS + 1)}, "tags.* 64"),
        ({"text": "x", "metadata": {"k": "v" * limits.METADATA_BYTES}}, "metadata: .* limit"),
        ({"text": "x", "expires_at": "2030-01-01T00:00"}, "expires_at: .*timezone"),
        ({"kind": "skill", "name": "n", "description": "d", "examples": ["e"] * 257}, "examples.* 256"),
        ({"kind": "document", "text": "x" * (limits.DOCUMENT_BYTES + 1)}, "text: .* limit of 16,777,216"),
        ({"kind": "note", "text": "x"}, "must be a fact"),
        ("just a string", "must be a fact"),
    ],
    ids=range(13),
)
def test_bad_input_names_the_field_and_writes_nothing(client, server, memory, message):
    with pytest.raises(InvalidInput, match=rf"memories\.1.*{message}"):
        client.remember("alice", [Fact(text="fine"), memory])
    assert server.dump() == {}


def test_bad_calls_are_refused(client, server):
    endless = (Fact(text="x") for _ in itertools.count())
    huge = [Document(id=str(n), text="x" * limits.DOCUMENT_BYTES) for n in range(4)]
    for call, message in [
        (lambda: client.remember("", [Fact(text="x")]), "scope"),
        (lambda: client.remember(b"alice", [Fact(text="x")]), "scope"),
        (lambda: client.remember("alice", Fact(text="x")), "memories: must be a list"),
        (lambda: client.remember("alice", endless), "memories: .* 10,000"),
        (lambda: client.remember("alice", huge), "memories: .* 67,108,864"),
        (lambda: client.forget("alice", "diet"), "ids: must be a list"),
        (lambda: client.memory_page("alice", "nan"), "cursor"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            call()
    assert server.dump() == {}


def test_pinned_facts_are_limited_for_each_scope(client):
    client.remember("alice", [Fact(id=str(n), text="x", pinned=True) for n in range(limits.PINNED)])
    with pytest.raises(InvalidInput, match=r"pinned: 257 .* 256$"):
        client.remember("alice", [Fact(id="fine", text="x"), Fact(id="more", text="x", pinned=True)])
    assert client.get("alice", "fine") is None
    client.remember("alice", [Fact(id="more", text="x", pinned=True), Fact(id="0", text="x", pinned=False)])


def test_paging_misses_nothing_while_memories_change(client):
    client.remember("alice", [Fact(id=str(n), text="x") for n in range(10)])
    page, cursor = client.memory_page("alice", limit=4)
    client.forget("alice", ["3", "4"])
    client.remember("alice", [Fact(id="5", text="edited")])
    rest, cursor = client.memory_page("alice", cursor, limit=5)
    assert [memory.id for memory in page + rest] == list("012356789")
    assert cursor is None


def test_an_expired_memory_is_never_served_and_then_removed(client, server):
    soon = datetime.now(UTC) + timedelta(seconds=0.05)
    client.remember(
        "alice", [Fact(id="x", text="fleeting", pinned=True, expires_at=soon), Fact(text="stays")]
    )
    time.sleep(0.1)
    assert client.get("alice", "x") is None
    assert [memory.text for memory in client.memories("alice")] == ["stays"]
    assert client.select("alice", " ").facts == []
    client.store.sweep()
    assert "fleeting" not in str(server.dump())


def test_erasing_a_large_scope_leaves_another_whole(client, server):
    for batch in range(2):
        client.remember("big", [{"text": f"secret {batch} {n}"} for n in range(9_900)], bulk=True)
    client.remember("big", [Document(text=f"secret document {n}") for n in range(500)])
    client.remember("small", [Fact(id="x", text="kept")])
    client.submit_turn("big", "a secret question")
    claim(client.store, "bulk")
    assert client.erase("big") == 20_300
    assert "secret" not in str(server.dump())
    assert list(client.scopes()) == ["small"]
    assert embed_all(client.store) == ["kept"]


def test_an_import_does_not_refill_an_erased_scope(client):
    importer = client.importer()
    importer.remember("alice", [Fact(text="first")])
    client.erase("alice")
    with pytest.raises(Conflict, match="erased during the import"):
        importer.remember("alice", [Fact(text="second")])
    assert list(client.scopes()) == []


def test_a_full_redis_refuses_writes_whole_but_still_deletes(client, server):
    client.remember("alice", [Fact(id="x", text="x"), Fact(id="y", text="y")])
    server.redis.config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match="Redis is full"):
        client.remember("alice", [Fact(id="z", text="z")])
    assert client.get("alice", "z") is None
    assert embed_all(client.store) == ["x", "y"]
    assert client.forget("alice", ["x"]) == 1
    assert client.erase("alice") == 1


def test_a_failed_wake_up_does_not_fail_the_write(server):
    with Client(server.url, broker_url=f"unix://{server.folder}/nobody.sock") as client:
        client.remember("alice", [Fact(id="x", text="x")])
        assert client.get("alice", "x")


def test_a_newer_store_format_is_refused(server):
    server.redis.set("recallq:format", "3")
    with pytest.raises(Unavailable, match="format 3; upgrade recallq"):
        Client(server.url).get("alice", "x")


def test_an_unreachable_redis_says_what_to_do(server):
    with pytest.raises(Unavailable, match="recallq up"):
        Client(f"unix://{server.folder}/nobody.sock").get("alice", "x")


def test_none_stands_for_a_default_but_is_no_scope(client):
    [id] = client.remember("alice", [{"kind": None, "id": None, "text": "a", "tags": None, "metadata": None}])
    assert client.get("alice", id) == Fact(text="a")
    assert client.select("alice", " ", history=None, tags=None, deadline=None).status == "complete"
    for call in (partial(client.erase, None), partial(client.get, "alice", None)):
        with pytest.raises(InvalidInput, match="must be a string"):
            call()


def test_metadata_is_refused_unless_it_can_be_read_back(client):
    deepest = json.loads('{"a":' * limits.METADATA_DEPTH + "1" + "}" * limits.METADATA_DEPTH)
    client.remember("alice", [Fact(id="deep", text="a", metadata=deepest)])
    assert client.get("alice", "deep").metadata == deepest
    with pytest.raises(InvalidInput, match="metadata: nests deeper"):
        Fact(text="a", metadata={"a": deepest})


def test_an_endless_batch_is_refused_at_the_limit_in_bytes(client):
    documents = itertools.repeat({"kind": "document", "text": "a" * limits.DOCUMENT_BYTES}, 9)
    with pytest.raises(InvalidInput, match="67,108,864 bytes"):
        client.remember("alice", documents)
    assert len(list(documents)) == 5


def test_a_memory_that_expired_before_1970_is_swept_and_fails_no_import(client, server):
    importer = client.importer()
    importer.remember("alice", [Fact(text="ancient", expires_at="0001-01-01T00:00:00Z")])
    client.store.sweep()
    assert "ancient" not in str(server.dump())
    importer.remember("alice", [Fact(id="a", text="one")])
    importer.remember("alice", [Fact(id="a", text="two"), Fact(id="a", text="two", tags=["same"])])
    assert importer.replaced == 1
    client.forget("alice", ["a"])
    client.erase("alice")
    with pytest.raises(Conflict, match="erased"):
        importer.remember("alice", [Fact(text="three")])
