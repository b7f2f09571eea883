import json
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil

from recallq import Client
from tests.support.rig import RECALLQ, clean_environment, wait_until
from tests.support.samples import DIET, DINNER, ids


def run(*arguments, **environment):
    return subprocess.run(
        [*RECALLQ, *arguments], env=environment, capture_output=True, text=True, timeout=600
    )


@contextmanager
def up(environment):
    with subprocess.Popen(
        [*RECALLQ, "up"], env=environment, stdout=subprocess.PIPE, process_group=0
    ) as process:
        try:
            assert process.stdout.readline() == b"recallq is ready\n"
            yield process
        finally:
            process.kill()


def test_up_restarts_the_dead_and_ctrl_c_leaves_no_process_and_loses_no_memory(folder, monkeypatch):
    monkeypatch.setenv("RECALLQ_DATA_DIR", str(folder))
    client = Client()
    with up(clean_environment(data_dir=folder, profile="lite")) as process:
        assert (folder / "redis.sock").stat().st_mode & 0o077 == 0
        assert "already running" in run("up", **clean_environment(data_dir=folder)).stderr
        client.remember("alice", [DIET])
        [rerank] = [
            child for child in psutil.Process(process.pid).children() if child.cmdline()[-1] == "rerank"
        ]
        rerank.kill()
        wait_until(lambda: not rerank.is_running())
        assert ids(client.select("alice", DINNER, deadline=120)) == ["diet"]
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
        assert not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in family)
    with up(clean_environment(data_dir=folder)):  # No profile is named: it follows Redis.
        assert ids(client.select("alice", DINNER)) == ["diet"]


def test_the_demo_shows_its_selections_and_leaves_the_users_data_alone(server, folder):
    done = run("demo", "--profile", "lite", **clean_environment(redis_url=server.url, data_dir=folder))
    assert done.returncode == 0, done.stderr
    for expected in ("book-table", "jazz", "relevance", "verified backup"):
        assert expected in done.stdout
    turns = dict(turn.split("\n", 1) for turn in done.stdout.split("user> ")[1:])
    assert "Alice is vegetarian." in turns["Find us a restaurant for dinner tonight"]
    assert "Alice is allergic to peanuts." in turns["Suggest a snack for the train"]
    assert server.dump() == {}
    assert list(folder.iterdir()) == []


def test_up_without_a_redis_program_gives_the_install_command(folder):
    done = run("up", **clean_environment(data_dir=folder) | {"PATH": str(folder)})
    assert (done.returncode, "apt-get install redis-server" in done.stderr) == (1, True)


def test_a_model_that_cannot_be_had_stops_the_worker_and_records_nothing(cluster, folder):
    empty_cache = {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}
    done = run("worker", "rerank", **clean_environment(redis_url=cluster.url) | empty_cache)
    assert (done.returncode, "Daecore/" in done.stderr) == (1, True)
    assert cluster.store.revisions.state().live == []


def test_a_warm_cache_pulls_offline(deployment):
    done = run("models", "pull", "--json", **clean_environment(profile="lite") | {"HF_HUB_OFFLINE": "1"})
    assert json.loads(done.stdout)["reranker"]["source"] == "cross-encoder/ms-marco-MiniLM-L6-v2"
