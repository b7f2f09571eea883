"""The upgrade of a store that the last release wrote; format_1/write_store.py says what it holds."""

import base64
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
import redis

from recallq import Client, Document, Fact, Skill
from tests.support.rig import wait_until
from tests.support.store_steps import before_call, claim, lapse

WRITTEN = json.loads(gzip.decompress((Path(__file__).parent / "format_1/store.json.gz").read_bytes()))
MORE = 1500  # facts; enough for several pages


@pytest.fixture
def old(server):
    """Runs an operation of the last release's own script."""
    for key, dump in WRITTEN["keys"].items():
        server.redis.restore(key, 0, base64.b64decode(dump))
    script = server.redis.register_script(WRITTEN["script"])
    return lambda operation, *raw, **args: script(args=["recallq", operation, json.dumps(args), *raw])


def remember_many(old):
    records = [f'f{n:016}{{"id":"{n}","text":"fact {n}"}}' for n in range(MORE)]
    memories = [{"id": str(n)} for n in range(MORE)]
    old("remember", *records, scope="many", memories=memories, queue="bulk", fresh_epoch="e", max_pinned=256)


def test_every_memory_opens_whole_with_the_time_of_its_version(old, client, server):
    version = server.redis.zscore(f"recallq:s:{server.redis.hget('recallq:epochs', 'bob').decode()}:ids", "0")
    assert [client.get("alice", id) for id in ("name", "health", "book-table", "runbook", "subclass")] == [
        Fact(id="name", text="The user's name is Alice.", pinned=True, metadata={"n": [1, 2.5, None, 2**70]}),
        Fact(id="health", text="Alice has migraines.", sensitive=True, expires_at="2999-01-01T00:00+02:00"),
        Skill(
            name="book-table",
            description="Reserves a table at a restaurant.",
            examples=["Find us a restaurant for dinner"],
            body="Call first.\nThen confirm.",
        ),
        Document(
            id="runbook", title="Runbook", text="# Migrations\n\nTake a verified backup before a migration."
        ),
        Fact(
            id="subclass", text="Alice plays chess.", metadata={"source": "chat", "created_at": "last spring"}
        ),
    ]
    assert len(list(client.memories("alice"))) == 9
    bob = list(client.memories("bob"))
    assert [fact.id for fact in bob] == list(map(str, range(14)))
    assert bob[0].created_at == bob[0].updated_at == datetime.fromtimestamp(version / 1e6, UTC)


def test_only_long_and_repaired_facts_are_embedded_again_and_a_repeat_finds_its_old_id(old, client):
    [accented], _ = client.store.memories.page("alice", None, 9, tags=["caf\u00e9"])
    assert client.remember("alice", [Fact(text="Zo\u00eb runs a caf\u00e9.")]) == [accented.id]
    client.forget("alice", [accented.id])
    client.remember(
        "alice", [memory.model_copy(update={"tags": ("new",)}) for memory in client.memories("alice")]
    )
    for generation in "01":
        waiting = {item.memory.id for item in claim(client.store, "embed", generation)[1]}
        assert waiting == {"long", "subclass", "waiting"}
    assert client.store.vectors.parked() == []


def test_the_last_release_is_refused_during_and_after_the_upgrade_and_changes_nothing(old, client, server):
    def refused():
        before = server.dump()
        with pytest.raises(redis.ResponseError, match=r"Unavailable .* store format 2.*; upgrade recallq"):
            old("forget", scope="alice", ids=["diet"])
        assert server.dump() == before

    assert old("get", scope="alice", id="diet")
    with before_call("upgrade.save", refused):
        assert client.get("alice", "diet")
    refused()


def test_the_upgrade_goes_on_after_a_crash_and_several_may_run_it(old, client, server):
    remember_many(old)
    with before_call("upgrade.save", lambda: 1 / 0, 2), pytest.raises(ZeroDivisionError):
        client.get("alice", "diet")
    server.kill()
    server.start()

    def texts(_):
        with Client(server.url) as own:
            return [fact.text for fact in own.memories("many")]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(texts, range(3))) == [[f"fact {n}" for n in range(MORE)]] * 3


def test_a_page_that_comes_late_does_not_undo_later_writes(old, client):
    with before_call("upgrade.save", lambda: client.forget("alice", ["diet"])):
        assert client.get("alice", "diet") is None
    assert client.store.memories.count("alice", kind="fact") == 6


def test_workers_serve_the_old_store_roll_back_and_finish_its_switch(old, cluster, server):
    client, revisions = cluster.client, cluster.store.revisions

    def selected():
        selection = client.select("alice", "Find us a restaurant for dinner")
        assert selection.status == "complete"
        return {memory.id for memory in selection.facts + selection.skills}

    cluster.start("embed", "rerank")
    client.wait_embedded("alice")
    assert selected() >= {"name", "diet", "book-table"}
    assert [slot.name for slot in revisions.state().live] == ["lite", "quoted", "noted"]
    lapse(server, cluster.store)
    cluster.start("bulk")
    wait_until(lambda: revisions.state().active.name == "quoted")
    assert selected() >= {"name", "book-table"}
    revisions.roll_back()
    wait_until(lambda: revisions.state().active.name == "lite")
    assert selected() >= {"name", "diet", "book-table"}
