"""A turn over three scopes against one, and the longest that a call on a large scope blocks Redis."""

import time
from datetime import UTC, datetime, timedelta
from statistics import mean

from benchmarks.bench import deployed, load, load_at_random, rotated, timed, timed_turn
from benchmarks.data import as_memories
from benchmarks.report import at_most, table
from recallq import limits
from tests.support.rig import wait_until


def three_against_one(clients, data, size, fill):
    """Each layout has a deployment of its own, so that no worker sees a message twice."""
    memories = as_memories(data.facts(size))
    layouts = [[f"{size} in one"], [f"{size}, part {part}" for part in range(3)]]
    for client, scopes in zip(clients, layouts, strict=True):
        for part, scope in enumerate(scopes):
            fill(client, scope, memories[part :: len(scopes)])
    one, three = times = [], []
    for n, message in enumerate(data.messages(1 + data.sized(100))):
        for client, (scope, *also), own in rotated(zip(clients, layouts, times, strict=True), n):
            own.append(timed_turn(client, scope, message, also=also)[0])
    one, three = mean(one[1:]), mean(three[1:])  # The first turn loads the indexes.
    return {"One scope, ms": one, "Three, ms": three, "Ratio": at_most(three / one, 1.2, "{:.2f}x")}


def blocking(redis, name, target, work):
    """Redis's own slow log tells how long each command ran."""
    redis.config_set("slowlog-log-slower-than", 200, "slowlog-max-len", 1_000_000)
    redis.slowlog_reset()
    took, _ = timed(work)
    longest = max((entry["duration"] for entry in redis.slowlog_get(-1)), default=200) / 1000
    return {"Call": name, "In all, ms": took, "Longest block": at_most(longest, target)}


def large_reads(client, data):
    memories = as_memories(data.facts(data.sized(100_000)), tags=["common"])
    memories[len(memories) // 2]["tags"] = ["rare"]
    load_at_random(client, "large", memories)
    of = f"of {len(memories):,} facts"
    return {
        f"A page of 1,000 {of}, by a common tag": lambda: client.memory_page(
            "large", limit=1000, tags=["common"]
        ),
        f"Every page {of}, by a rare tag": lambda: list(client.memories("large", tags=["rare"])),
        f"Every page {of}, newest first, by an absent kind": lambda: list(
            client.memories("large", kind="skill", newest_first=True)
        ),
        f"A count {of}, by a tag": lambda: client.count("large", tags=["common"]),
        f"A count {of}, by kind": lambda: client.count("large", kind="fact"),
    }


def large_writes(client, data):
    count = data.sized(limits.BATCH)
    new, rewritten = as_memories(data.facts(count)), as_memories(data.facts(count))
    long = as_memories(text + " and so on" * 600 for text in data.facts(count))
    return {
        f"`remember` {count:,} new facts": lambda: client.remember("written", new, bulk=True),
        "Rewrite them all": lambda: client.remember("written", rewritten, bulk=True),
        "Rewrite them at 6 KB each": lambda: client.remember("written", long, bulk=True),
        "`forget` them": lambda: client.forget("written", map(str, range(count))),
    }


def mass_expiry(deployment, data):
    """A worker removes facts that all expire at one moment, while turns in their scope go on."""
    client, count = deployment.client, data.sized(20_000)
    before, moment = deployment.store.status().memories, datetime.now(UTC) + timedelta(seconds=15)
    load_at_random(client, "expiring", as_memories(data.facts(count), expires_at=moment))
    timed_turn(client, "expiring", "Load the index")
    assert datetime.now(UTC) < moment, "the facts expired before they were loaded; the machine is too busy"
    time.sleep(max(0, (moment - datetime.now(UTC)).total_seconds() - 0.1))

    def are_gone():
        client.select("expiring", "What is left?")
        return deployment.store.status().memories == before

    return blocking(
        deployment.server.redis, f"{count:,} facts expire at once", 100, lambda: wait_until(are_gone)
    )


def run(data):
    with deployed("embed", "rerank") as first, deployed("embed", "rerank") as second:
        fills = [
            (data.sized(900, 3), "real", lambda client, scope, memories: load(client, {scope: memories})),
            (data.sized(15_000, 3), "random", load_at_random),
        ]
        rows = [
            {"Facts": size, "Vectors": vectors}
            | three_against_one([first.client, second.client], data, size, fill)
            for size, vectors, fill in fills
        ]
        table("A turn over the same facts in one scope and in three. Means.", rows)
        rows, client, redis = [mass_expiry(first, data)], first.client, first.server.redis
        for target, calls in ((100, large_writes), (20, large_reads)):
            rows += [blocking(redis, name, target, work) for name, work in calls(client, data).items()]
        table("The longest single command in Redis.", rows)
