"""A backend that has only Celery."""

from contextlib import contextmanager

import pytest
from celery import Celery

from recallq import Conflict, Fact, InvalidInput, Overloaded, UnknownMemory
from recallq.store.postponed import Write
from tests.support.rig import Deployment, Server, wait_until
from tests.support.samples import BACKUP, CAR, DIET, DINNER, RUNBOOK
from worker.jobs.postponed import store_or_postpone, store_postponed

QUEUES = {"select": "rerank", "search": "search", "duplicates": "search"}


@contextmanager
def backend(url, broker_url=None):
    broker, results = (one.replace("unix://", "redis+socket://") for one in (broker_url or url, url))
    with Celery(broker=broker, backend=results, set_as_current=False) as app:

        def send(name, *, ignore_result=False, **payload):
            queue = f"recallq.{QUEUES.get(name, 'embed')}"
            return app.send_task(f"recallq.{name}", kwargs=payload, queue=queue, ignore_result=ignore_result)

        yield send


def test_a_backend_with_only_celery_does_the_whole_job(deployment):
    twin = {"id": "twin", "text": DIET.text + " "}
    memories = [DIET.model_dump(mode="json"), twin, RUNBOOK.model_dump(mode="json")]
    with backend(deployment.url) as send:
        assert send("remember", scope="alice", memories=memories).get(60) == 3
        assert send("update", scope="alice", id="diet", tags=["food"]).get(60) == 1
        assert send("get", scope="alice", id="diet").get(60)["tags"] == ["food"]
        assert send("count", scope="alice", kind="fact").get(60) == 2
        page = send("memories", scope="alice", tags=["food"]).get(60)
        assert ([memory["id"] for memory in page["memories"]], page["next_cursor"]) == (["diet"], None)
        deployment.client.wait_embedded("alice")
        assert send("search", scope="alice", query=BACKUP).get(60)["passages"][0]["document_id"] == "runbook"
        [group] = send("duplicates", scope="alice").get(60)
        assert {fact["id"] for fact in group} == {"diet", "twin"}
        selection = send("select", scope="alice", message=DINNER, history=["hello"]).get(60)
        assert (selection["status"], DIET.text in selection["prompt"]) == ("complete", True)
        assert send("erase", scope="alice").get(60) == 3
    assert "vegetarian" not in str(deployment.server.dump())


def test_a_forget_in_a_shared_scope_withdraws_the_results_that_quote_it(deployment):
    deployment.client.remember("team", [DIET, CAR])
    with backend(deployment.url) as send:
        turn = send("select", scope="alice", message=DINNER, also=["team"])
        assert turn.get(60)["facts"][0]["scope"] == "team"
        assert send("forget", scope="team", ids=["diet"]).get(60) == 1
        assert "vegetarian" not in str(deployment.server.dump())
        with pytest.raises(Conflict, match="forgotten"):
            turn.app.AsyncResult(turn.id).get(60)


def test_a_wrong_call_gets_its_cause_and_is_not_logged(deployment):
    with backend(deployment.url) as send:
        with pytest.raises(InvalidInput, match="missing a required argument: 'memories'"):
            send("remember", scope="alice").get(60)
        with pytest.raises(InvalidInput, match="'tag'"):
            send("memories", scope="alice", tag="food").get(60)
        with pytest.raises(UnknownMemory):
            send("update", scope="alice", id="absent", text="a private thought").get(60)
        send("misspelt", text="a private thought", ignore_result=True)
    wait_until(lambda: "unregistered" in deployment.workers[0].log)
    assert "private thought" not in deployment.workers[0].log


def test_a_write_on_a_full_redis_waits_without_holding_the_worker(server):
    with Server() as broker, Deployment(server.url, broker_url=broker.url) as cluster:
        cluster.client.remember("alice", [CAR])
        cluster.start("embed")
        server.redis.config_set("maxmemory", 1)
        with backend(server.url, broker.url) as send:
            memories = [
                {"id": "tea", "text": "Likes tea.", "replaces": ["car"]},
                {"id": "secret", "text": "Regretted."},
            ]
            first = send("remember", scope="alice", memories=memories)
            send("update", scope="alice", id="tea", pinned=True, ignore_result=True)
            assert send("forget", scope="alice", ids=["car", "secret"]).get(60) == 1
            assert "Regretted" not in str(server.dump())
            server.redis.config_set("maxmemory", 0)
            assert first.get(60) == 1
        expected = [Fact(id="tea", text="Likes tea.", pinned=True)]
        wait_until(lambda: list(cluster.client.memories("alice")) == expected)


def send_write(client, task_id, scope, text, **options):
    write = Write(task_id=task_id, wants_result=False, method="remember", scope=scope, **options)
    store_or_postpone(client, write, [{"id": "x", "text": text}])


def test_waiting_writes_keep_their_order_and_an_erase_cancels_them(client, server):
    server.redis.config_set("maxmemory", 1)
    send_write(client, "1", "alice", "First")
    send_write(client, "2", "bob", "Erased")
    store_postponed(client)
    client.erase("bob")
    server.redis.config_set("maxmemory", 0)
    send_write(client, "3", "alice", "Second")
    assert list(client.scopes()) == []
    store_postponed(client)
    assert (list(client.scopes()), client.get("alice", "x").text) == (["alice"], "Second")


def test_a_waiting_bulk_write_holds_back_only_its_own_scope(client, server):
    server.redis.config_set("maxmemory", 1)
    send_write(client, "1", "alice", "First", bulk=True)
    send_write(client, "2", "alice", "Second")
    send_write(client, "3", "bob", "Small")
    server.redis.config_set("maxmemory", 0)
    server.redis.setrange("ballast", 20_000_000, "x")  # SET would also grow a buffer, for a while.
    server.redis.config_set("maxmemory", int(server.redis.info()["used_memory"] / 0.84))
    store_postponed(client)
    assert list(client.scopes()) == ["bob"]
    server.redis.delete("ballast")
    store_postponed(client)
    assert client.get("alice", "x").text == "Second"


def test_only_so_much_waits_for_room(client, server):
    server.redis.config_set("maxmemory", 1)
    for n in range(60):
        send_write(client, str(n), "alice", "x" * 16_000)
    with pytest.raises(InvalidInput, match="is blank"):
        send_write(client, "bad", "alice", " ")
    with pytest.raises(Overloaded, match="was not stored"):
        [send_write(client, str(n), "alice", "x" * 16_000) for n in range(60, 70)]
    server.redis.config_set("maxmemory", 0)
    store_postponed(client)
    assert client.count("alice") == 1
