"""More workers, more turns than they can take, and more scopes than their indexes hold."""

import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.bench import (
    commit_random_vectors,
    deployed,
    distinct_facts,
    load,
    megabytes,
    rows_in,
    spread,
    timed,
)
from benchmarks.kernels import texts_in

SCOPES = 10_000


def turns_a_second(client, turns):
    with ThreadPoolExecutor(6) as pool:
        took, _ = timed(
            lambda: list(pool.map(lambda turn: client.select(turn["scope"], turn["message"]), turns))
        )
    return 1000 * len(turns) / took


def facts_a_second(client, memories):
    took = (
        timed(client.remember, "bulk", memories, bulk=True)[0] + timed(client.wait_embedded, "bulk", None)[0]
    )
    client.erase("bulk")
    return 1000 * len(memories) / took


def doubling(deployment, queue, rate):
    """One worker on one core, then one on each of two. Redis and the callers share those same cores."""
    rates = {1: [], 2: []}
    [first] = deployment.start(queue, launcher=["taskset", "-c", "0"])
    for _ in range(7):
        rates[1].append(rate())
        [second] = deployment.start(queue, launcher=["taskset", "-c", "1"])
        rates[2].append(rate())
        second.stop()
    first.stop()
    one, two = median(rates[1]), median(rates[2])
    return {"one": round(one, 1), "two": round(two, 1), "ratio": round(two / one, 2)}


def overload(deployment, turns, seconds=20, deadline=2):
    """One scope floods at five times capacity, while another sends a turn each second."""
    client = deployment.client
    flood, quiet = ([turn for turn in turns if turn["scope"] == scope] for scope in ("conv-26", "conv-30"))
    redis_before = deployment.server.redis.info()
    capacity = turns_a_second(client, flood * 5)
    redis_after = deployment.server.redis.info()
    redis_seconds = sum(redis_after[name] - redis_before[name] for name in ("used_cpu_sys", "used_cpu_user"))

    sent, started, each_second = [], time.monotonic(), round(5 * capacity)
    for n, turn in zip(range(seconds * each_second), itertools.cycle(flood)):
        time.sleep(max(0, started + n / each_second - time.monotonic()))
        turn = turn if n % each_second else quiet[n // each_second]
        sent.append((turn["scope"], client.submit_turn(turn["scope"], turn["message"], deadline=deadline)))
    statuses = Counter((scope, client.selection(scope, turn_id).status) for scope, turn_id in reversed(sent))
    completed = (statuses["conv-26", "complete"] + statuses["conv-30", "complete"]) / (seconds + deadline)
    return {
        "capacity": round(capacity, 1),
        "redis_cpu_ms_a_turn": round(1000 * redis_seconds / (5 * len(flood)), 2),
        "completed_a_second": round(completed, 1),
        "share_of_capacity": round(completed / capacity, 2),
        "quiet_scope_completed": f"{statuses['conv-30', 'complete']} of {seconds}",
    }


def soak(facts, messages):
    """A turn in each of 10,000 scopes, with 16 MiB for indexes. The vectors are random."""
    with deployed("rerank", index_mb=16, log_level="warning") as deployment:
        client, redis, [worker] = deployment.client, deployment.server.redis, deployment.workers
        for scope in range(SCOPES):
            client.remember(str(scope), distinct_facts(facts, 3, str(scope)), bulk=True)
        for scope in range(10):
            client.remember(f"cold {scope}", distinct_facts(facts, 1000, str(scope)), bulk=True)
        commit_random_vectors(client.store)
        sizes, draw = [], random.Random(0)
        for first in range(0, SCOPES, 2000):
            turns_a_second(
                client,
                [{"scope": str(n), "message": draw.choice(messages)} for n in range(first, first + 2000)],
            )
            sizes.append(megabytes(worker))
        loads = [client.select(f"cold {n}", messages[n]).timings for n in range(10)]
        cold = [timings["index"] + timings["shortlist"] for timings in loads]
        for scope in list(client.scopes()):
            client.erase(scope)
        lasting = sum(redis.ttl(key) == -1 for key in redis.scan_iter(count=1000))
    return {
        "worker_mb": sizes,
        "cold_1000_facts_adds_ms": spread(cold),
        "lasting_keys_after_erasing_all": lasting,
    }


def run(sets):
    facts, turns = texts_in(sets, "locomo/memories.jsonl"), rows_in(sets, "locomo/turns.jsonl")
    with deployed("embed") as deployment:
        client = deployment.client
        load(client, rows_in(sets, "locomo/memories.jsonl"))
        figures = {
            "turns_a_second": doubling(deployment, "rerank", lambda: turns_a_second(client, turns[::2])),
            "facts_a_second": doubling(
                deployment, "bulk", lambda: facts_a_second(client, distinct_facts(facts, 1500))
            ),
        }
        deployment.start("rerank")
        figures["overload"] = overload(deployment, turns)
    return figures | {"soak": soak(facts, [turn["message"] for turn in turns])}
