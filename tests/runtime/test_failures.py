"""Workers that are missing, killed, or given a model that misbehaves."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from recallq import Fact, NotEmbedded
from tests.support.checks import assert_vectors_are_fresh, variant_of_lite
from tests.support.rig import wait_until
from tests.support.samples import BOOK, DIET, DINNER, codes, filler, ids
from worker.models.files import prepare
from worker.profiles.loader import load_profile


def test_a_turn_sees_what_no_worker_has_embedded_or_says_that_it_cannot(cluster, server):
    client = cluster.client
    client.remember("alice", [DIET, BOOK, Fact(id="gone", text="A dinner restaurant to forget.")])
    client.forget("alice", ["gone"])
    cluster.start("rerank")
    selection = client.select("alice", DINNER)
    assert (ids(selection), selection.warnings) == (["diet", "book-table"], [])
    assert "to forget" not in str(server.dump())

    client.remember("bob", filler(300), bulk=True)
    client.remember("bob", [DIET])
    selection = client.select("bob", DINNER)
    assert (ids(selection), codes(selection)) == (["diet"], {"backlog"})
    assert selection.warnings[0].message.startswith("300 memories")


def test_writes_are_embedded_though_the_worker_is_killed_and_the_wake_ups_lost(cluster, server):
    [victim] = cluster.start("embed")
    cluster.client.remember("alice", filler(400))
    wait_until(lambda: server.redis.exists("recallq:r:0:embed:held"), pause=0)
    victim.kill()
    server.redis.delete("recallq.embed")
    assert cluster.store.memories.unembedded("alice")[0] > 0
    cluster.start("embed")
    cluster.client.wait_embedded("alice", timeout=120)
    assert_vectors_are_fresh(cluster.client)


def test_a_memory_with_no_usable_vector_is_parked_by_name_and_blocks_a_switch(cluster, tmp_path):
    spec = load_profile("lite").embedder
    source = prepare(spec).tokenizer.parent
    weights = load_file(source / spec.weights)
    vocabulary = json.loads((source / "tokenizer.json").read_text())["model"]["vocab"]
    weights["embeddings.word_embeddings.weight"][vocabulary["poison"]] = np.nan
    save_file(weights, tmp_path / spec.weights)
    for name in ("tokenizer.json", "config.json"):
        (tmp_path / name).symlink_to(source / name)
    profile = variant_of_lite(tmp_path / "broken.toml", embedder={"source": str(tmp_path)})

    client = cluster.client
    cluster.start("embed", "rerank", "bulk")
    client.remember("alice", [DIET, Fact(id="bad", text="This is poison.")])
    blocked = cluster.run("reembed", "start", "--profile", profile, "--wait", check=False)
    assert blocked.returncode == 1
    assert "alice / bad: the embedder gave NaN" in blocked.stdout
    client.forget("alice", ["bad"])
    wait_until(lambda: cluster.store.revisions.state().active.name == "broken")

    client.remember("alice", [Fact(id="worse", text="More poison.")])
    with pytest.raises(NotEmbedded, match="1 memories are parked"):
        client.wait_embedded("alice")
    selection = client.select("alice", DINNER)
    assert ids(selection) == ["diet"]
    assert [(one.code, one.memory_id) for one in selection.warnings] == [("parked", "worse")]
    failed = client.select("alice", "Is it poison?")
    assert (failed.status, "invalid_vector" in codes(failed)) == ("failed", True)
