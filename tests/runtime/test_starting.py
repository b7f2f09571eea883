"""A worker's start: under either start method, on a full Redis, and when its child keeps dying."""

import json
import sys

import psutil
import pytest
from celery import Celery

from recallq.errors import ProfileError
from tests.runtime.test_broker import celery_connection
from tests.support.rig import wait_until
from tests.support.samples import DIET
from tests.support.servers import serves_a_turn
from worker.profiles.loader import load_profile
from worker.runtime.preflight import starting_profile
from worker.switching.recorded import entry_of


def launcher(preamble):
    """Runs `recallq worker QUEUE` after some code of the test's."""
    run = "import sys; from worker.cli import main; sys.argv[1:] = sys.argv[-2:]; main()"
    return [sys.executable, "-c", f"{preamble}\n{run}"]


def test_a_spawned_child_serves_turns_and_tasks_of_any_priority(cluster, server):
    """The other tests run under the platform's own method, which on Linux is fork."""
    [worker] = cluster.start(
        "rerank", launcher=launcher("import billiard; billiard.set_start_method('spawn')")
    )
    children = psutil.Process(worker.process.pid).children()
    assert any("spawn_main" in " ".join(child.cmdline()) for child in children)
    assert serves_a_turn(cluster.client)

    with celery_connection(server.url) as connection:
        for priority in range(10):
            call = {"scope": "bob", "memories": [{"text": f"Priority {priority}"}]}
            Celery(set_as_current=False).send_task(
                "recallq.remember",
                kwargs=call,
                queue="recallq.rerank",
                priority=priority,
                connection=connection,
            )
    wait_until(lambda: len(list(cluster.client.memories("bob"))) == 10)
    assert worker.stop() == 0
    assert {json.loads(line)["level"] for line in worker.log.splitlines()} == {"info"}


def test_a_worker_that_starts_on_a_full_redis_does_the_accepted_work(cluster, server):
    cluster.client.remember("alice", [DIET])
    server.redis.config_set("maxmemory", 1)
    cluster.start("embed")
    cluster.client.wait_embedded("alice")


def test_a_child_that_keeps_dying_while_it_loads_stops_its_worker_with_the_likely_cause(cluster):
    dying = (
        "import billiard, os; billiard.set_start_method('fork')\n"
        "from worker.runtime.model_cache import ModelCache\n"
        "ModelCache.load = lambda *_: os.kill(os.getpid(), 9)"
    )
    [worker] = cluster.start("embed", wait=False, launcher=launcher(dying))
    assert worker.process.wait(120) == 1
    assert "too little memory" in worker.log


def test_a_profile_that_no_longer_ships_starts_only_where_it_was_recorded(client):
    with pytest.raises(ProfileError, match="Use `lite`"):
        starting_profile(client.store, "lite-int8")
    recorded = entry_of(load_profile("lite"), alias="lite-int8")
    client.store.revisions.record_first(recorded)
    assert starting_profile(client.store, "lite-int8").profile == recorded.profile
