"""More workers, more turns than they can take, and more scopes than their indexes hold."""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.bench import commit_random_vectors, deployed, load, megabytes, timed, timed_turn
from benchmarks.data import as_memories
from benchmarks.report import figure_table

FLOOD, QUIET = "flood", "quiet"


def turns_a_second(client, scopes, messages):
    with ThreadPoolExecutor(6) as pool:
        took, turns = timed(lambda: list(pool.map(timed_turn, itertools.repeat(client), scopes, messages)))
    return 1000 * len(turns) / took


def facts_a_second(client, texts):
    took = timed(client.remember, "bulk", as_memories(texts), bulk=True)[0]
    took += timed(client.wait_embedded, "bulk", None)[0]
    client.erase("bulk")
    return 1000 * len(texts) / took


def doubling(deployment, queue, rate, rounds):
    """One worker on one core, then one on each of two. Redis and the callers share those same cores."""
    one, two = [], []
    [first] = deployment.start(queue, launcher=["taskset", "-c", "0"])
    for _ in range(rounds):
        one.append(rate())
        [second] = deployment.start(queue, launcher=["taskset", "-c", "1"])
        two.append(rate())
        second.stop()
    first.stop()
    return f"{median(one):,.0f} and {median(two):,.0f}: {median(two) / median(one):.2f}x"


def overload(deployment, data, deadline=2):
    """One scope floods at three times capacity, while another sends a turn each second."""
    client, redis, seconds = deployment.client, deployment.server.redis, data.sized(8)
    before, messages = redis.info(), data.messages(data.sized(200))
    capacity = turns_a_second(client, itertools.repeat(FLOOD), messages)
    after = redis.info()
    redis_seconds = sum(after[name] - before[name] for name in ("used_cpu_sys", "used_cpu_user"))

    sent, started, each_second = [], time.monotonic(), round(3 * capacity)
    for n, message in enumerate(data.messages(seconds * each_second)):
        time.sleep(max(0, started + n / each_second - time.monotonic()))
        scope = FLOOD if n % each_second else QUIET
        sent.append((scope, client.submit_turn(scope, message, deadline=deadline)))
    done = Counter(scope for scope, id in reversed(sent) if client.selection(scope, id).status == "complete")
    return {
        "Redis's processor time for a turn, ms": 1000 * redis_seconds / len(messages),
        f"One scope flooding at 3x capacity, with {deadline} s deadlines": (
            f"{done.total() / (seconds + deadline) / capacity:.0%} of capacity completes, "
            f"and {done[QUIET]} of a quiet scope's {seconds} turns"
        ),
    }


def soak(data):
    """A turn in each of many scopes, with little room for indexes. The vectors are random."""
    scopes = [str(n) for n in range(data.sized(2000, 4))]
    with deployed("rerank", index_mb=4, log_level="warning") as deployment:
        client, redis, [worker] = deployment.client, deployment.server.redis, deployment.workers
        for scope in scopes:
            client.remember(scope, as_memories(data.facts(3)), bulk=True)
        for n in range(5):
            client.remember(f"cold {n}", as_memories(data.facts(1000)), bulk=True)
        commit_random_vectors(client.store)
        sizes, messages = [], data.messages(len(scopes))
        for quarter in range(4):
            turns_a_second(client, scopes[quarter::4], messages[quarter::4])
            sizes.append(megabytes(worker))
        cold = [
            timed_turn(client, f"cold {n}", "Load it")[0] - timed_turn(client, f"cold {n}", "Use it")[0]
            for n in range(5)
        ]
        for scope in list(client.scopes()):
            client.erase(scope)
        while deployment.store.sweep():
            pass
        lasting = sum(redis.ttl(key) == -1 for key in redis.scan_iter(count=1000))
    return {
        f"The worker's MB after each quarter of {len(scopes):,} scopes' turns, with 4 MiB for indexes": (
            ", ".join(map(str, sizes))
        ),
        "Keys that never expire, after erasing those scopes": lasting,
        "A cold scope of 1,000 facts adds, ms": median(cold),
    }


def run(data):
    with deployed("embed") as deployment:
        client, rounds, messages = deployment.client, data.sized(3), data.messages(data.sized(150))
        load(client, {scope: as_memories(data.facts(100)) for scope in (FLOOD, QUIET)})
        figures = {
            "Turns a second, with one one-core worker and then two": doubling(
                deployment,
                "rerank",
                lambda: turns_a_second(client, itertools.repeat(FLOOD), messages),
                rounds,
            ),
            "Facts embedded a second, likewise": doubling(
                deployment, "bulk", lambda: facts_a_second(client, data.facts(data.sized(800))), rounds
            ),
        }
        deployment.start("rerank")
        figures |= overload(deployment, data)
    figure_table("Scale.", figures | soak(data))
