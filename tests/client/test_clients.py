"""The clients, and other ways into recallq, inside somebody else's backend."""

import asyncio
import inspect
import os
import subprocess
import sys
import threading

import pytest

import recallq
from recallq import AsyncClient, Client, Document, Fact, Skill
from recallq.async_client import AsyncImporter
from recallq.client import Changes, Importer, SearchOptions, TurnOptions
from recallq.requests import Search, Turn
from tests.support.rig import clean_environment, wait_until
from tests.support.samples import BACKUP, DIET, DINNER, RUNBOOK, ids
from tests.support.store_steps import claim_turn, select_everything


def public_methods(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    return {name: inspect.signature(method).parameters for name, method in methods if name[0] != "_"}


def test_both_clients_have_the_same_methods():
    assert public_methods(AsyncClient) == public_methods(Client)


def test_every_public_class_and_method_has_a_docstring():
    for kind in [
        *filter(inspect.isclass, map(recallq.__getattr__, recallq.__all__)),
        Importer,
        AsyncImporter,
    ]:
        assert kind.__doc__, kind
        for name, method in vars(kind).items():
            assert name[0] == "_" or not inspect.isfunction(method) or inspect.getdoc(method), (kind, name)


def test_the_typed_options_are_those_that_the_records_take():
    assert TurnOptions.__optional_keys__ == Turn.model_fields.keys() - {"message"}
    assert SearchOptions.__optional_keys__ == Search.model_fields.keys() - {"query"}
    fields = {name for kind in (Fact, Skill, Document) for name in kind.model_fields}
    assert Changes.__optional_keys__ == fields - {"id", "kind", "updated_at"}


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
            assert (await client.update("alice", "diet", tags=["food"])).tags == ("food",)
            assert [memory.id async for memory in client.memories("alice", tags=["food"])] == ["diet"]
            assert (await client.count("alice", kind="fact"), await client.duplicates("alice")) == (1, [])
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
    monkeypatch.setattr("recallq.store.listener._CHECK_SECONDS", 600)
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


def test_a_selected_fact_can_be_remembered_again(client):
    client.remember("alice", [Fact(id="x", text="x", pinned=True)])
    client.remember("bob", client.select("alice", "hi").facts)
    assert client.get("bob", "x") == client.get("alice", "x")
