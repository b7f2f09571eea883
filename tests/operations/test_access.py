"""The documented ACL rule, over TLS, for two deployments that share one Redis."""

import json
import re
from pathlib import Path

import pytest
import redis
from celery import Celery

import recallq.store
from recallq import Client, Document
from recallq.errors import Unavailable
from recallq.store.connection import Address
from tests.runtime.test_broker import celery_connection
from tests.support.rig import Deployment, wait_until
from tests.support.servers import MARK, PASSWORD, Certificates, Listening, serves_a_turn

_MANUAL = Path(__file__).parents[2] / "docs/deployment.md"
# Libraries announce themselves with these, and go on if they are refused.
_OPTIONAL = {"client|setinfo", "client|maint_notifications"}


def documented_rules():
    """The rule for every deployment, and the addition for calls through Celery."""
    blocks = re.findall(r"ACL SETUSER recallq (.*?)```", _MANUAL.read_text(), re.DOTALL)
    return [[word for word in block.split() if word[0] not in "\\>"] for block in blocks]


def add_user(server, prefix, *rules):
    words = [word.replace("recallq", prefix) for rule in rules for word in rule]
    server.redis.execute_command("ACL", "SETUSER", prefix, f">{PASSWORD}", *words)
    return server.url.replace("://:", f"://{prefix}:")


def refusals(server):
    return {entry["object"] for entry in server.redis.acl_log()} - _OPTIONAL


def test_the_rule_allows_every_command_of_the_stores_scripts(server):
    rule = documented_rules()[0]
    allowed = set()
    for word in rule:
        if word[0] in "+-":
            commands = set(server.redis.acl_cat(word[2:]) if word[1] == "@" else [word[1:]])
            allowed = allowed | commands if word[0] == "+" else allowed - commands
    sources = "".join(
        path.read_text()
        for path in Path(recallq.store.__file__).parent.rglob("*.*")
        if path.suffix in (".lua", ".py")
    )
    quoted = {name.lower() for name in re.findall(r"'(\w+)'", sources) if name.isupper()}
    used = quoted & server.redis.command().keys()
    used |= {name.lower() for name in re.findall(r"call\('(\w+)'", sources)}
    assert "hset" in used
    assert used - allowed == set()


def test_two_deployments_share_a_redis_over_tls_each_confined_to_its_prefix(tmp_path):
    rule, for_celery_calls = documented_rules()
    with Listening(certificates=Certificates(tmp_path)) as server:
        blue_url = add_user(server, "blue", rule)
        green_url = add_user(server, "green", rule, for_celery_calls)
        with Deployment(blue_url, prefix="blue") as blue, Deployment(green_url, prefix="green") as green:
            workers = green.start("embed", wait=False) + blue.start("rerank")
            assert serves_a_turn(blue.client)
            assert list(green.client.scopes()) == []
            assert not green.client.ready()

            call = {"scope": "alice", "memories": [Document(id="notes", text="Green only.").model_dump()]}
            with celery_connection(green_url) as connection:
                task = Celery(set_as_current=False).send_task(
                    "recallq.remember", kwargs=call, queue="green.embed", connection=connection
                )
            with Address.parse(green_url).connect() as own:
                assert json.loads(wait_until(lambda: own.get(f"celery-task-meta-{task.id}")))["result"] == 1
            green.client.wait_embedded("alice")
            assert blue.client.get("alice", "notes") is None
            assert blue.client.erase("alice") == 1
            assert green.client.get("alice", "notes").text == "Green only."

            for worker in workers:
                worker.process.terminate()
            assert [worker.process.wait(60) for worker in workers] == [0, 0]
            assert refusals(server) == set()
            assert MARK not in "".join(worker.log for worker in workers)

        with Client(blue_url, prefix="green") as mistaken, pytest.raises(Unavailable, match="refused"):
            mistaken.get("alice", "notes")
        with Address.parse(blue_url).connect() as own:
            for command in ("FLUSHDB", "KEYS *", "SCAN 0", "CONFIG GET dir", "LLEN green.embed"):
                with pytest.raises(redis.exceptions.NoPermissionError):
                    own.execute_command(*command.split())
