"""What a loud tenant can do within the stated limits.

Each load prepares itself, yields its name, runs, and yields what came of it.
"""

import asyncio
import json
import time
from collections import Counter
from contextlib import contextmanager, suppress

import httpx
from celery import Celery

from benchmarks.bench import load, load_at_random, timed, timed_turn
from benchmarks.data import as_memories
from recallq import AsyncClient, Skill, limits
from recallq.errors import Unavailable
from tests.support.rig import wait_until
from tests.support.serving import AUTHORISED

LOUD = "loud"


def repeated(work, data):
    """The results of working for a few seconds."""
    end, results = time.monotonic() + data.sized(4), []
    while time.monotonic() < end:
        results.append(work())
    return results


def tally(selections):
    return ", ".join(f"{n:,} {status}" for status, n in Counter(each.status for each in selections).items())


@contextmanager
def limited(redis):
    """Bulk writes stop at 80% of `maxmemory`, which is now a few megabytes away."""
    redis.config_set("maxmemory", int((redis.info()["used_memory"] + 3 * limits.MIB) / 0.8))
    try:
        yield
    finally:
        redis.config_set("maxmemory", 0)


def fill(client, data, *, bulk):
    """Write until Redis refuses, and return the ids that it took."""
    ids = []
    with suppress(Unavailable):
        while True:
            ids += client.remember(LOUD, [{"text": text} for text in data.facts(100)], bulk=bulk)
    return ids


def nothing(deployment, data):
    yield "No load"
    time.sleep(data.sized(4))
    yield ""


def filling_import(deployment, data):
    yield "An import fills Redis, and is embedded"
    with limited(deployment.server.redis):
        taken = len(fill(deployment.client, data, bulk=True))
        time.sleep(data.sized(6))
        waiting, _ = deployment.store.memories.unembedded(LOUD)
    yield f"{taken:,} facts taken, {taken - waiting:,} embedded so far"


def celery_write_without_room(deployment, data):
    url = deployment.url.replace("unix://", "redis+socket://")
    with limited(deployment.server.redis), Celery(broker=url, backend=url, set_as_current=False) as app:
        ids = fill(deployment.client, data, bulk=False)
        yield "A Celery `remember` finds no room, and a `forget` follows it"

        def send(task, **arguments):
            return app.send_task(f"recallq.{task}", kwargs={"scope": LOUD} | arguments, queue="recallq.embed")

        write = send("remember", memories=as_memories(data.facts(200)))
        time.sleep(data.sized(2))
        assert not write.ready(), "Redis had room for the write"
        took, _ = timed(lambda: send("forget", ids=ids[: limits.BATCH]).get(60))
        write.get(60)
        del write  # Its finaliser talks to Redis.
    yield f"The `forget` took {took:,.0f} ms, and the write was then stored"


def backlog(deployment, data):
    memories, messages = as_memories(data.passages(data.sized(3000))), iter(data.messages(1000))
    yield f"Turns in a scope with {len(memories):,} long facts still to embed"
    deployment.client.remember(LOUD, memories)
    yield tally(repeated(lambda: deployment.client.select(LOUD, next(messages), deadline=2), data))


def bulk_embedding(deployment, data):
    client = deployment.client
    client.remember(LOUD, as_memories(data.facts(data.sized(10_000))), bulk=True)
    yield "Bulk embedding fills the machine"

    def embed_one():
        time.sleep(0.3)
        return timed(load, client, {"new": as_memories(data.facts(1))})[0]

    yield f"A new memory is embedded within {max(repeated(embed_one, data)):,.0f} ms"


def large_writes(deployment, data):
    memories = as_memories(text + " and so on" * 600 for text in data.facts(data.sized(limits.BATCH)))
    yield f"`remember` of {len(memories):,} facts of 6 KB"
    took, _ = timed(deployment.client.remember, LOUD, memories, bulk=True)
    yield f"Stored in {took / 1000:.1f} s"


def large_http_body(deployment, data):
    metadata = {"vector": [n / 1000 for n in range(880)]}
    memories = as_memories(data.facts(data.sized(limits.BATCH)), metadata=metadata)
    body = json.dumps({"scope": LOUD, "memories": memories, "bulk": True}, separators=(",", ":"))
    yield f"An HTTP body of {len(body) / limits.MIB:.0f} MiB, with the quiet turns over HTTP too"
    headers = AUTHORISED | {"Content-Type": "application/json"}
    took, reply = timed(
        httpx.post, f"{deployment.http}/v1/memories", content=body, headers=headers, timeout=600
    )
    yield f"{reply.raise_for_status().status_code} in {took / 1000:.1f} s"


def long_messages(deployment, data):
    prose = " ".join(data.passages(600)).encode()[:250_000].decode(errors="ignore")
    messages = [prose, prose.encode().hex()[:250_000], "".join(chr(0x4E00 + n % 4999) for n in range(83_000))]
    load_at_random(deployment.client, LOUD, as_memories(data.facts(100)))
    yield "Messages of 250 KB, in prose, hex and Chinese, with 4 MB of history"

    def send_all():
        return [deployment.client.select(LOUD, text, history=[prose] * 16, deadline=1) for text in messages]

    yield tally(selection for some in repeated(send_all, data) for selection in some)


def long_facts(deployment, data):
    texts = [text.encode()[:16_000].decode(errors="ignore") for text in data.passages(24, words=(2500, 2600))]
    load(deployment.client, {LOUD: as_memories(texts[: data.sized(24)])})
    yield "Turns that quote a fact, in a scope whose facts have 16 KB each"
    yield tally(repeated(lambda: deployment.client.select(LOUD, texts[0][:300]), data))


def waiting_turns(deployment, data):
    scopes = [f"{LOUD} {n}" for n in range(4)]
    for scope in scopes:
        load_at_random(deployment.client, scope, as_memories(data.facts(100)))
    messages = data.messages(data.sized(8000))
    yield f"{len(messages):,} turns of four scopes wait for one deadline"
    end = time.monotonic() + data.sized(20)

    async def wait_for_all():
        async with AsyncClient(deployment.url) as client:

            async def wait_for(scope, turn_id, due):
                return await client.selection(scope, turn_id), time.monotonic() - due

            waits = []
            for n, message in enumerate(messages):
                deadline = max(1, end - time.monotonic())
                turn_id = await client.submit_turn(scope := scopes[n % 4], message, deadline=deadline)
                waits.append(asyncio.create_task(wait_for(scope, turn_id, time.monotonic() + deadline)))
            return await asyncio.gather(*waits)

    selections, lateness = zip(*asyncio.run(wait_for_all()), strict=True)
    yield f"{tally(selections)}; the latest {max(0, *lateness):.1f} s after its deadline"


def cold_skills(deployment, data):
    texts = data.facts(data.sized(200))
    for n, text in enumerate(texts):
        deployment.client.remember(LOUD, [Skill(name=f"s{n}", description=text, body="x" * 10**6)])
    deployment.client.wait_embedded(LOUD, timeout=None)
    yield f"Turns in a cold scope of {len(texts)} skills with 1 MB bodies"
    messages = iter(data.messages(1000))
    yield tally(repeated(lambda: deployment.client.select(LOUD, next(messages)), data))


def cold_scope(deployment, data):
    """Leaves its scope for `index_over_budget`."""
    load_at_random(deployment.client, "cold", as_memories(data.facts(data.sized(100_000))))
    yield f"A cold scope of {data.sized(100_000):,} facts loads"
    yield _first_turn(deployment)


def index_over_budget(deployment, data):
    [worker] = [each for each in deployment.workers if each.queue == "rerank"]
    worker.stop()
    wait_until(lambda: not deployment.client.ready())
    deployment.start("rerank", index_mb=data.sized(64))
    yield f"The same, with only {data.sized(64)} MiB for indexes"
    yield _first_turn(deployment)


def _first_turn(deployment):
    return f"Its turn took {timed_turn(deployment.client, 'cold', 'Which doctor do I see?')[0] / 1000:.1f} s"


LOADS = (
    nothing,
    filling_import,
    celery_write_without_room,
    backlog,
    bulk_embedding,
    large_writes,
    large_http_body,
    long_messages,
    long_facts,
    waiting_turns,
    cold_skills,
    cold_scope,
    index_over_budget,
)
