"""Writes store.json.gz: a format-1 store, as the workers of recallq 0.1.0 (commit fff26ad) leave it.

Run it in a checkout of that commit: `PYTHONPATH=.:client python PATH/TO/write_store.py`.

`lite` is active and `noted` is previous. The switch to `quoted` is under way, and its worker has been killed.
"""

import base64
import gzip
import json
import tempfile
from pathlib import Path

from tests.rig import Deployment, Server, wait_until
from tests.workers.checks import variant_of_lite

from recallq import Document, Fact, Skill
from recallq.store.script import _source


class Sourced(Fact):
    source: str
    created_at: str


LONG = "Alice's bicycle has a rack, two panniers and a bell. " * 25 + "Its lock opens with 4711."
ALICE = [
    Fact(id="diet", text="Alice is vegetarian, and likes Indian restaurants for dinner.", tags=["food"]),
    Fact(id="name", text="The user's name is Alice.", pinned=True, metadata={"n": [1, 2.5, None, 2**70]}),
    Fact(id="health", text="Alice has migraines.", sensitive=True, expires_at="2999-01-01T00:00+02:00"),
    Fact(text="Zoe\u0308 runs a cafe\u0301.", tags=["cafe\u0301"]),
    Fact(id="long", text=LONG),
    Skill(
        name="book-table",
        description="Reserves a table at a restaurant.",
        examples=["Find us a restaurant for dinner"],
        body="Call first.\nThen confirm.",
    ),
    Document(
        id="runbook", title="Runbook", text="# Migrations\n\nTake a verified backup before a migration."
    ),
]
BOB = [Fact(id=str(n), text=f"Bob's shelf number {n} holds {n + 3} jars. " * 8) for n in range(14)]

with Server() as server, Deployment(server.url) as old, tempfile.TemporaryDirectory() as folder:
    noted, quoted = (
        variant_of_lite(Path(folder, f"{name}.toml"), embedder={"passage_prefix": f"{name}: "})
        for name in ("noted", "quoted")
    )
    old.client.remember("alice", ALICE)
    old.client.remember("bob", BOB)
    embed, bulk = old.start("embed", "bulk", profile=noted)
    old.client.wait_embedded("alice")
    old.client.wait_embedded("bob")
    old.run("reembed", "start", "--profile", "lite", "--wait")
    embed.stop()
    old.run("reembed", "start", "--profile", quoted)
    wait_until(lambda: old.store.upkeep.status().count("embedded:2"), pause=0.001)
    bulk.kill()
    status = old.store.upkeep.status()
    assert status.count("embedded:2") < status.count("memories"), "the switch was too quick; run this again"
    [embed] = old.start("embed")
    subclass = Sourced(id="subclass", text="Alice plays chess.", source="chat", created_at="last spring")
    old.client.remember("alice", [subclass])  # Workers cannot read it, and park it in each revision.
    wait_until(lambda: len(old.store.vectors.parked()) == 3)
    embed.stop()
    old.client.remember("alice", [Fact(id="waiting", text="Alice keeps bees.")])

    # The workers' reports name this host, and count for five seconds anyway.
    keys = sorted(key for key in server.redis.scan_iter("recallq:*") if key != b"recallq:workers")
    dumps = {key.decode(): base64.b64encode(server.redis.dump(key)).decode() for key in keys}
    written = json.dumps({"keys": dumps, "script": _source()}, indent=1)
    Path(__file__).with_name("store.json.gz").write_bytes(gzip.compress(written.encode(), mtime=0))
