import json
import subprocess
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from recallq import Fact
from tests.support.rig import QUEUES, RECALLQ, clean_environment
from tests.support.samples import DIET, DINNER
from tests.support.store_steps import claim, entry


@contextmanager
def running(url, *arguments):
    environment = clean_environment(redis_url=url)
    with subprocess.Popen(
        [*RECALLQ, *arguments], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()


def findings(done):
    return {finding["topic"]: finding for finding in json.loads(done.stdout)}


def test_status_and_doctor_on_a_healthy_deployment(deployment):
    deployment.client.remember("alice", [DIET])
    deployment.client.select("alice", DINNER)
    status = json.loads(deployment.run("status", "--json").stdout)
    assert (status["ready"], status["memories"], status["revisions"]["active"]["name"]) == (True, 1, "lite")
    assert sorted(worker["queue"] for worker in status["workers"] if worker["ready"]) == sorted(QUEUES)
    assert {worker["precision"] for worker in status["workers"]} <= {"int8", "fp32", "fp32+int8"}
    assert status["latency"]["rerank"]["p95"] > 0
    found = findings(deployment.run("doctor", "--json"))
    assert found.keys() >= {"version", "eviction", "persistence", "models", "cores", "turn", "drift"}
    assert {finding["level"] for finding in found.values()} == {"ok"}
    assert list(deployment.client.scopes()) == ["alice"]


def test_doctor_names_the_fix_for_each_fault(cluster, server):
    [worker] = cluster.start("rerank")
    worker.stop()
    [reranker] = server.redis.hkeys("recallq:references")
    server.redis.hset("recallq:references", reranker, json.dumps([0] * 5))
    server.redis.config_set("maxmemory-policy", "allkeys-lru", "appendonly", "no")
    done = cluster.run("doctor", "--json", check=False, lanes=999)
    wrong = {topic: one["fix"] for topic, one in findings(done).items() if one["level"] != "ok"}
    assert (done.returncode, set(wrong)) == (1, {"eviction", "persistence", "workers", "cores", "drift"})
    assert all(wrong.values())
    server.kill()
    assert "RECALLQ_REDIS_URL" in cluster.run("doctor", check=False).stdout


def test_status_names_parked_work_as_plain_text_and_retry_requeues_it(cluster):
    cluster.store.revisions.record_first(entry("first"))
    cluster.client.remember("alice", [Fact(id="bad\x1b[2J", text="Unlucky.")])
    lease, [claimed] = claim(cluster.store)
    cluster.store.vectors.park(lease, claimed, "no luck")
    assert "alice / bad\\x1b[2J: no luck" in cluster.run("status").stdout
    assert "Queued 1 " in cluster.run("retry").stdout
    with running(cluster.url, "status", "--watch", "--json") as frames:
        first, second = (json.loads(frames.readline()) for _ in range(2))
    assert (first["ready"], first["parked"], first["queues"]["embed"]["backlog"]) == (False, [], 1)
    assert second["queues"]["embed"]["oldest_seconds"] > first["queues"]["embed"]["oldest_seconds"]


def test_metrics_give_the_backlogs_age_name_no_scope_and_outlive_redis(cluster, server):
    cluster.client.remember("alice", [DIET])
    cluster.client.select("alice", DINNER, deadline=0.01)
    with running(cluster.url, "metrics", "--port", "0") as output:
        url = output.readline().split()[-1]
        page = httpx.get(url, trust_env=False).text
        server.kill()
        assert "recallq_redis_up 0.0" in httpx.get(url, trust_env=False).text
    families = text_string_to_metric_families(page)
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert values["recallq_backlog_age_seconds", "embed"] > 0
    assert values["recallq_turns_total", "expired"] == values["recallq_turn_seconds_count",] == 1
    assert "alice" not in page
