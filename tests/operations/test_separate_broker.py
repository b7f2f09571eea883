from urllib.parse import quote

from recallq import Fact
from tests.support.rig import Deployment, wait_until
from tests.support.servers import ENCODED, MARK, Listening, serves_a_turn


def test_only_wakeups_go_to_a_separate_broker_and_losing_it_loses_no_work():
    with Listening() as store, Listening("--appendonly", "no") as broker:
        socket = store.folder / "my data.sock"
        socket.symlink_to(store.socket)
        with Deployment(f"unix://:{ENCODED}@{quote(str(socket))}", broker_url=broker.url) as deployment:
            client = deployment.client
            [mistaken] = deployment.start("embed", wait=False, broker_url=broker.url.replace(ENCODED, MARK))
            [worker] = deployment.start("rerank")
            assert serves_a_turn(client)
            assert all(key.startswith("recallq:") for key in store.dump())
            broker.redis.select(2)
            assert broker.dump()
            assert not any(key.startswith("recallq:") for key in broker.dump())

            assert mistaken.process.wait(60) == 1
            assert "refused this user; check RECALLQ_BROKER_URL" in mistaken.log

            broker.kill()
            client.remember("alice", [Fact(id="city", text="Alice lives in Brno.")])
            turn_id = client.submit_turn("alice", "Where does Alice live?", deadline=120)
            wait_until(lambda: "broker" in client.store.workers.why_not_ready())
            unhealthy = deployment.run("health", check=False)
            assert unhealthy.returncode == 1
            assert "RECALLQ_BROKER_URL" in unhealthy.stderr
            broker.start()
            assert "city" in [fact.id for fact in client.selection("alice", turn_id).facts]
            wait_until(client.ready)
            assert MARK not in worker.log + mistaken.log + unhealthy.stderr
