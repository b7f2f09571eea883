from contextlib import suppress

import pytest

from recallq import Fact
from recallq.errors import Unavailable
from tests.support.rig import Deployment, wait_until
from tests.support.servers import (
    ENCODED,
    MARK,
    Certificates,
    Listening,
    free_port,
    sentinel,
    serves_a_turn,
)


def answers(client):
    with suppress(Unavailable):
        return client.ready()


def test_a_worker_and_a_client_follow_a_sentinel_failover_over_tls(tmp_path):
    certificates = Certificates(tmp_path)
    with (
        Listening("--repl-diskless-sync-delay", "0", certificates=certificates) as primary,
        Listening("--replicaof", "127.0.0.1", str(primary.port), certificates=certificates) as replica,
    ):
        wait_until(lambda: replica.redis.info()["master_link_status"] == "up")
        with sentinel(primary, certificates, tmp_path) as (port, watcher):
            hosts = f"127.0.0.1:{free_port()},127.0.0.1:{port}"  # The first is down.
            url = f"rediss+sentinel://:{ENCODED}@{hosts}/main/2?sentinel_password={MARK}-sentinel"
            with Deployment(f"{url}&{certificates.query}") as deployment:
                client, [worker] = deployment.client, deployment.start("rerank")
                assert serves_a_turn(client)
                client.remember("alice", [Fact(id="city", text="Alice lives in Brno.")])
                written = primary.redis.info()["master_repl_offset"]
                wait_until(lambda: replica.redis.info()["slave_repl_offset"] >= written)

                primary.kill()
                wait_until(lambda: answers(client))
                assert watcher.sentinel_master("main")["port"] == replica.port
                selection = client.select("alice", "Where does Alice live?", deadline=60)
                assert "city" in [fact.id for fact in selection.facts]
                assert serves_a_turn(client, "bob")
                assert worker.stop() == 0
                assert "redis_unavailable" in worker.log
                assert MARK not in worker.log


def test_a_worker_and_a_client_follow_a_name_that_moves_to_the_promoted_replica():
    """A link stands for the DNS name: connections that are open stay with the server that it named."""
    with (
        Listening("--repl-diskless-sync-delay", "0") as old,
        Listening("--replicaof", "127.0.0.1", str(old.port)) as new,
    ):
        (name := old.folder / "primary").symlink_to(old.socket)
        with Deployment(f"unix://:{ENCODED}@{name}") as deployment:
            client, _ = deployment.client, deployment.start("rerank")
            assert serves_a_turn(client)
            wait_until(lambda: new.redis.info()["master_link_status"] == "up")
            old.redis.execute_command("FAILOVER")
            wait_until(lambda: old.redis.info()["master_failover_state"] == "no-failover")
            with pytest.raises(Unavailable, match="read-only replica"):
                client.forget("alice", ["diet"])

            name.unlink()
            name.symlink_to(new.socket)
            assert serves_a_turn(client, "bob")
            assert client.get("alice", "diet")
