"""A worker's start, its end, and its child's."""

import signal
import sys
import time

import psutil

from recallq import Fact
from tests.support.rig import wait_until
from tests.support.servers import serves_a_turn

# Runs the command that follows it. While GATE exists, the reranker's named method waits before it runs.
_GATED = """
import pathlib, sys, time
from worker.cli import main
from worker.models.reranker import Reranker

gate, name = pathlib.Path(sys.argv[1]), sys.argv[2]
method = getattr(Reranker, name)

def gated(*args, **kwargs):
    while gate.exists():
        gate.write_text("reached") if not gate.stat().st_size else time.sleep(0.02)
    return method(*args, **kwargs)

setattr(Reranker, name, gated)
sys.argv[1:] = sys.argv[-2:]
main()
"""


def gated(gate, method):
    return [sys.executable, "-c", _GATED, gate, method]


def test_a_worker_refuses_an_evicting_redis(server, cluster):
    server.redis.config_set("maxmemory-policy", "allkeys-lru")
    refused = cluster.run("worker", "embed", check=False)
    assert refused.returncode == 1
    assert "allkeys-lru" in refused.stderr
    assert "maxmemory-policy noeviction" in refused.stderr


def test_a_worker_warns_of_no_persistence_and_on_sigterm_finishes_its_turn(server, cluster, tmp_path):
    server.redis.config_set("appendonly", "no")
    gate = tmp_path / "gate"
    [worker] = cluster.start("rerank", launcher=gated(gate, "score"))
    assert "redis_without_persistence" in worker.log

    cluster.client.remember("alice", [Fact(id="diet", text="Alice is vegetarian.")])
    gate.touch()
    turn_id = cluster.client.submit_turn("alice", "Is Alice vegetarian?", deadline=120)
    wait_until(gate.read_text)
    worker.signal(signal.SIGTERM)  # The whole group, as systemd and process managers do it.
    assert cluster.client.selection("alice", turn_id, timeout=2).status == "pending"
    assert worker.process.poll() is None

    gate.unlink()
    assert worker.process.wait(60) == 0
    assert [fact.id for fact in cluster.client.selection("alice", turn_id, timeout=0).facts] == ["diet"]
    assert cluster.store.status().workers == {}


def test_a_crashed_child_comes_back_though_its_model_loads_slowly(cluster, tmp_path):
    gate = tmp_path / "gate"
    [worker] = cluster.start("rerank", launcher=gated(gate, "__init__"))
    children = psutil.Process(worker.process.pid).children
    gate.touch()
    children()[0].kill()
    wait_until(gate.read_text)
    replacement, since = children(), time.monotonic()
    wait_until(lambda: not cluster.client.ready())
    assert "still loading" in cluster.run("health", check=False).stderr

    wait_until(lambda: time.monotonic() > since + 5)  # By default, Celery gives a child four seconds.
    gate.unlink()
    assert serves_a_turn(cluster.client)
    assert children() == replacement
    assert cluster.run("health").stdout == "ready\n"
