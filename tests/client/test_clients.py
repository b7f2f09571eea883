"""The clients, and other ways into recallq, inside somebody else's backend."""

import asyncio
import inspect
import os
import subprocess
import sys
import threading

import pytest
from celery import Celery

from recallq import AsyncClient, Client, Conflict, Fact, InvalidInput
from tests.support.rig import clean_environment, wait_until
from tests.support.samples import BACKUP, DIET, DINNER, RUNBOOK, ids
from tests.support.store_steps import claim_turn, select_everything


def public_methods(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    return {name: inspect.signature(method).parameters for name, method in methods if name[0] != "_"}


def test_both_clients_have_the_same_methods():
    assert public_methods(AsyncClient) == public_methods(Client)


def test_the_async_client_does_the_whole_job(deployment):
    async def use():
        async with AsyncClient(deployment.url) as client:
            assert await client.ready()
            assert await client.remember("alice", [DIET]) == ["diet"]
            await client.importer().remember("alice", [RUNBOOK])
            await client.wait_embedded("alice")
            assert ids(await client.select("alice", DINNER)) == ["diet"]
            assert (await client.search("alice", BACKUP)).passages[0].document_id == "runbook"
            assert [memory async for memory in client.memories("alice")] == [DIET, RUNBOOK]
            assert [scope async for scope in client.scopes()] == ["alice"]
            assert await client.get("alice", "diet") == DIET
            assert (await client.forget("alice", ["diet"]), await client.erase("alice")) == (1, 1)

    asyncio.run(use())


def test_a_thousand_waiting_turns_hold_no_threads_or_connections(client, server):
    client.remember("alice", [DIET])
    threads = threading.active_count()

    async def wait_for_all():
        async with AsyncClient(server.url) as waiter:
            turns = asyncio.gather(*(waiter.select("alice", DINNER, deadline=300) for _ in range(1000)))
            while client.store.status().queues["rerank"].backlog < 1000:
                await asyncio.sleep(0.05)
            assert threading.active_count() - threads < 40
            assert server.redis.info()["connected_clients"] < 40
            await waiter.erase("alice")
            return await turns

    assert {selection.status for selection in asyncio.run(wait_for_all())} == {"complete"}


def test_a_waiting_caller_is_told_at_once(client, server, monkeypatch):
    monkeypatch.setattr("recallq.waiting._POLL_SECONDS", 600)
    client.remember("alice", [DIET])
    turn_id = client.submit_turn("alice", DINNER, deadline=600)
    waiter = threading.Thread(target=client.selection, args=["alice", turn_id], daemon=True)
    waiter.start()
    wait_until(lambda: server.redis.pubsub_channels())
    select_everything(client.store, *claim_turn(client.store))
    waiter.join(60)
    assert not waiter.is_alive()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_client_works_on_both_sides_of_a_fork(deployment):
    client = deployment.client
    client.remember("alice", [DIET])
    client.select("alice", DINNER)
    child = os.fork()
    answered = False
    try:
        answered = all(ids(client.select("alice", DINNER)) == ["diet"] for _ in range(3))
    finally:
        if not child:
            os._exit(not answered)
    assert answered
    assert os.waitpid(child, 0)[1] == 0


def test_the_client_and_its_fixture_work_beside_a_backends_own_celery_and_modules(tmp_path):
    (tmp_path / "worker.py").write_text("OWNER = 'backend'")
    (tmp_path / "tasks.py").write_text("import celery\napp = celery.Celery('backend')")
    (tmp_path / "test_backend.py").write_text(
        "import sys, celery, tasks, worker\n"
        "from recallq import Client, Fact\n"
        "def test_it(recallq):\n"
        f"    Client().remember('alice', [Fact(text={DIET.text!r})])\n"
        f"    assert recallq.select('alice', {DINNER!r}).facts\n"
        "    assert celery.current_app.main == worker.OWNER == 'backend'\n"
        "    assert 'numpy' not in sys.modules\n"
        "def test_it_starts_empty(recallq):\n"
        "    assert list(recallq.scopes()) == []\n"
    )
    theirs = {"CELERY_BROKER_URL": "memory://", "CELERY_RESULT_BACKEND": "cache+memory://"}
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "recallq.testing"]
    done = subprocess.run(
        command, cwd=tmp_path, env=clean_environment() | theirs, capture_output=True, text=True
    )
    assert "2 passed" in done.stdout, done.stdout


def test_a_backend_with_only_celery_calls_by_task_name(deployment):
    url = deployment.url.replace("unix://", "redis+socket://")
    with Celery(broker=url, backend=url, set_as_current=False) as app:

        def send(name, queue, **payload):
            return app.send_task(f"recallq.{name}", kwargs=payload, queue=f"recallq.{queue}")

        assert (
            send("remember", "embed", scope="alice", memories=[{"id": "diet", "text": DIET.text}]).get(60)
            == 1
        )
        turn = send("select", "rerank", scope="alice", message=DINNER, history=["hello"])
        selection = turn.get(60)
        assert (selection["status"], selection["facts"][0]["text"]) == ("complete", DIET.text)
        assert send("forget", "embed", scope="alice", ids=["diet"]).get(60) == 1
        assert "vegetarian" not in str(deployment.server.dump())
        with pytest.raises(Conflict, match="forgotten"):
            app.AsyncResult(turn.id).get(60)
        with pytest.raises(InvalidInput, match="missing a required argument: 'memories'"):
            send("remember", "embed", scope="alice").get(60)
        send("misspelt", "embed", text="a private thought")
        wait_until(lambda: "unregistered" in deployment.workers[0].log)
        assert "private thought" not in deployment.workers[0].log


def test_a_selected_fact_can_be_remembered_again(client):
    client.remember("alice", [Fact(id="x", text="x", pinned=True)])
    client.remember("bob", client.select("alice", "hi").facts)
    assert client.get("bob", "x") == client.get("alice", "x")
