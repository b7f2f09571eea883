"""Switches between profiles, under live turns and writes."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from recallq import Fact
from tests.support.checks import assert_vectors_are_fresh, variant_of_lite
from tests.support.rig import QUEUES, wait_until
from tests.support.samples import BACKUP, BOOK, DIET, DINNER, RUNBOOK, filler, ids
from tests.support.stem_layouts import make_embedder, make_stem_profile


@contextmanager
def live_traffic(client):
    """Turns, writes and forgets for as long as the block runs. Yields the selections so far."""
    selections, done = [], threading.Event()

    def go_on():
        for n in itertools.count():
            client.remember("alice", [Fact(id=f"live{n % 7}", text=f"Eva has {n} stamps.")])
            client.forget("alice", [f"live{(n + 3) % 7}"])
            selections.append(client.select("alice", DINNER, deadline=120))
            if done.wait(0.2):
                return

    with ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(go_on)
        try:
            yield selections
        finally:
            done.set()
        traffic.result()


def wide(folder):
    return variant_of_lite(folder / "wide.toml", embedder=make_embedder(folder, 768))


@pytest.mark.parametrize("target", [lambda _: "multilingual", wide], ids=["multilingual", "another width"])
def test_a_switch_survives_killed_workers_and_fails_no_turn(cluster, server, tmp_path, target):
    client, state = cluster.client, cluster.store.revisions.state
    client.remember("alice", [DIET, BOOK, RUNBOOK, *filler(200)])
    embed, rerank, _, bulk = cluster.start(*QUEUES)
    client.wait_embedded("alice", timeout=120)
    old = state().active.revision
    with live_traffic(client) as selections:
        wait_until(lambda: selections)
        cluster.run("reembed", "start", "--profile", target(tmp_path))
        wait_until(lambda: server.redis.exists("recallq:r:1:bulk:held"), pause=0.002)
        for worker in (bulk, embed, rerank):
            worker.kill()
        cluster.start("bulk", "embed", "rerank")  # They are still told `lite`, and follow Redis.
        cluster.run("reembed", "status", "--wait")
        new = state().active.revision
        wait_until(lambda: selections[-1].revision == new)
    assert [revision for revision, _ in itertools.groupby(one.revision for one in selections)] == [old, new]
    assert all(one.status == "complete" and "book-table" in ids(one) for one in selections)
    client.wait_embedded("alice")
    assert_vectors_are_fresh(client)
    assert "verified backup" in client.search("alice", BACKUP).passages[0].text

    wait_until(lambda: cluster.store.status().queues["embed"].backlog == 0)
    embeddings = cluster.store.status().embeddings
    report = json.loads(cluster.run("reembed", "rollback", "--json").stdout)
    assert (report["active"]["revision"], report["previous"]["revision"]) == (old, new)
    assert 0.2 < report["agreement"] <= 1
    assert cluster.store.status().embeddings == embeddings
    assert client.select("alice", DINNER).revision == old
    assert_vectors_are_fresh(client)
    cluster.run("reembed", "drop-previous")
    assert [key for key in server.dump() if ":r:1:" in key and ":lapsed:" not in key] == []


def test_the_operator_steers_a_switch(cluster, server, tmp_path):
    client, state = cluster.client, cluster.store.revisions.state
    client.remember("alice", [DIET, BOOK, *filler(20)])
    cluster.start("embed", "rerank", "bulk")
    prefixed = variant_of_lite(tmp_path / "prefixed.toml", embedder={"passage_prefix": "passage: "})

    def refusal(*arguments):
        done = cluster.run(*arguments, check=False)
        assert done.returncode == 1
        return done.stderr

    plan = json.loads(cluster.run("reembed", "start", "--profile", prefixed, "--dry-run", "--json").stdout)
    assert (plan["memories"], state().building) == (22, None)
    assert 22 * 768 < plan["bytes_needed"] < 22 * 1536
    server.redis.config_set("maxmemory", server.redis.info()["used_memory"] + 1000)
    assert "raise its maxmemory" in refusal("reembed", "start", "--profile", prefixed)
    server.redis.config_set("maxmemory", 0)
    assert "reembed start" in refusal("profile", "apply", prefixed)
    (unfitted := tmp_path / "unfitted.toml").write_text('extends = "lite"\nembedder.query_prefix = "q: "')
    assert "recallq calibrate" in refusal("reembed", "start", "--profile", unfitted)
    assert "reembed start --profile" in refusal("worker", "embed", "--profile", prefixed)

    held = cluster.run("reembed", "start", "--profile", prefixed, "--no-activate", "--wait")
    assert "22 of 22" in held.stdout
    assert state().active.name == "lite"
    assert "under way" in refusal("reembed", "start", "--profile", prefixed)
    cluster.run("reembed", "activate", "--wait")
    assert client.select("alice", DINNER).revision == plan["revision"] != state().previous.revision


def test_a_new_calibration_needs_no_embedding_or_restart_and_rolls_back(cluster, tmp_path):
    client = cluster.client
    client.remember("alice", [DIET, BOOK])
    cluster.start("rerank")
    strict = variant_of_lite(tmp_path / "strict.toml", calibration={"facts": {"threshold": 0.99999}})
    cluster.run("profile", "apply", strict)
    assert ids(client.select("alice", DINNER)) == ["book-table"]
    stricter = variant_of_lite(tmp_path / "stricter.toml", calibration={"facts": {"threshold": 0.999999}})
    assert "no rollback to lite." in cluster.run("profile", "apply", stricter, "--dry-run").stdout
    (shown := tmp_path / "shown.toml").write_text(cluster.run("profile", "show").stdout)
    assert "threshold = 0.99999" in shown.read_text()
    before = cluster.store.revisions.state()
    assert "nothing changes" in cluster.run("profile", "apply", shown).stdout
    assert cluster.store.revisions.state() == before
    cluster.run("reembed", "rollback")
    assert ids(client.select("alice", DINNER)) == ["diet", "book-table"]


def test_stem_runs_end_to_end_on_its_layouts_and_leaves_evidence(cluster, server, tmp_path):
    client = cluster.client
    client.remember("alice", [DIET, BOOK, *filler(30)])
    cluster.start("embed", "rerank", profile=make_stem_profile(tmp_path))
    client.wait_embedded("alice")
    selection = client.select("alice", "Is Alice vegetarian?", explain=True)
    assert (ids(selection), selection.pairs_scored) == (["diet"], 26)
    assert selection.explain[0].threshold == -1.6370911598205566
    assert_vectors_are_fresh(client)
    [stream] = wait_until(lambda: [held for key, held in server.dump().items() if ":traffic:" in key])
    assert "Alice" not in stream
