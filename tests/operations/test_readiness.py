"""Ready means that a turn would be answered."""

import pytest

from recallq import Client, Overloaded, Unavailable
from recallq.settings import Settings
from recallq.store import Store
from recallq.store.workers import Report
from tests.support.samples import DIET
from tests.support.store_steps import entry
from worker.cli.operations import _text
from worker.operations.doctor import examine
from worker.operations.metrics import StoreCollector
from worker.operations.overview import read_overview
from worker.runtime.preflight import check_redis


def report(store, *, loaded=True, listening=True):
    store.revisions.record_first(first := entry("first"))
    profiles = {first.profile: True} if loaded else {}
    store.workers.report(
        "rerank@host.1", Report(queue="rerank", loaded=profiles, listening=listening, lanes=1)
    )


@pytest.mark.parametrize(
    ("worker", "state", "reason"),
    [({"loaded": False}, "loading", "models"), ({"listening": False}, "disconnected", "broker")],
)
def test_a_worker_needs_its_models_and_its_broker(client, worker, state, reason):
    assert read_overview(client.store).why_not_ready == "no rerank worker is running"
    report(client.store, **worker)
    now = read_overview(client.store)
    assert (client.ready(), now.ready, now.workers[0].state) == (False, False, state)
    assert reason in now.why_not_ready
    report(client.store)
    assert client.ready()


def test_it_is_not_ready_while_turns_are_refused(server, monkeypatch):
    monkeypatch.setenv("RECALLQ_MAX_WAITING", "1")
    with Client(server.url) as client:
        client.remember("alice", [DIET])
        report(client.store)
        server.redis.config_set("maxmemory", 1)
        with pytest.raises(Unavailable):
            client.submit_turn("alice", "Dinner?")
        assert "Redis is full" in client.store.workers.why_not_ready()

        server.redis.config_set("maxmemory", 0)
        assert client.ready()
        client.submit_turn("alice", "Dinner?")
        with pytest.raises(Overloaded):
            client.submit_turn("alice", "Lunch?")
        assert not client.ready()


def test_status_and_doctor_say_what_a_nearly_full_redis_has_stopped(client, server):
    report(client.store)
    server.redis.setrange("ballast", 20_000_000, "x")  # SET would also grow a buffer, for a while.
    server.redis.expire("ballast", 600)
    server.redis.config_set("maxmemory", int(server.redis.info()["used_memory"] / 0.875))
    now = read_overview(client.store)
    assert (now.ready, now.no_room_for) == (True, ["imports", "bulk embedding"])
    memory = next(one for one in examine(client, Settings()) if one.topic == "memory")
    assert (memory.level, "no room for imports" in memory.detail) == ("warning", True)


def test_status_follows_a_screen_from_its_evidence_to_its_recovery(cluster):
    report(store := cluster.store)
    profile = store.revisions.state().active.profile

    def status_after(selected, kept):
        store.audit.record(profile, "traffic", "{}", selected=selected, kept=kept, target=0.98)
        return _text(store)

    assert "No screen yet, after 1 turns" in status_after(0, 0)
    store.audit.apply(profile, "{}")
    assert "self-fitted screen keeps 99.0% of 100" in status_after(100, 99)
    assert "missed its target" in status_after(100, 0)
    assert "keeps 100.0%" in status_after(300, 300)


def test_a_redis_that_says_little_in_info_runs_and_the_doctor_names_what_it_could_not_check(
    client, monkeypatch
):
    monkeypatch.setattr(Store, "server_info", lambda _: {"redis_version": "7.1.0"})
    check_redis(client.store)
    findings = examine(client, Settings())
    unchecked = {one.topic for one in findings if one.level == "warning" and "could not check" in one.detail}
    assert unchecked == {"eviction", "persistence", "memory"}
    assert "recallq_ready" in {metric.name for metric in StoreCollector(client.store).collect()}
