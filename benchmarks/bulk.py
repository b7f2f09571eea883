"""Bulk work: embedding against the peers, how fast writes go in, their size, and what it all costs turns."""

import itertools
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
import psutil

from benchmarks.bench import commit_random_vectors, deployed, distinct_facts, load, rows_in, spread, timed
from benchmarks.kernels import race, texts_in
from benchmarks.peers import Peers
from tests.support.rig import RECALLQ, Server, clean_environment
from worker.index.packing import pack, unpack
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.profiles.loader import load_profile


def embedding(sets):
    """From `remember` to stored vectors, while the peers only embed in memory."""
    facts, abstracts = texts_in(sets, "locomo/memories.jsonl"), texts_in(sets, "scifact/memories.jsonl")
    draw, scopes = random.Random(0), map(str, itertools.count())
    short = [draw.sample(facts, 1000) for _ in range(4)]
    passages = [[text[: draw.randint(100, 1400)] for text in draw.sample(abstracts, 100)] for _ in range(4)]
    mixed = [draw.sample(draw.sample(facts, 300) + some, 400) for some in passages]
    with deployed("bulk") as deployment, Peers() as peers:

        def ours(texts):
            memories = [{"id": str(n), "text": text} for n, text in enumerate(texts)]
            deployment.client.remember(scope := next(scopes), memories, bulk=True)
            deployment.client.wait_embedded(scope, timeout=None)

        return {"short": race(ours, peers.embed, short), "mixed": race(ours, peers.embed, mixed)}


def rounding(facts, messages):
    """The share of each message's 24 nearest facts that storing them as float16 leaves in place."""
    embedder = Embedder(load_profile("lite").embedder, Lanes())
    exact, queries = embedder.embed_passages(facts), embedder.embed_queries(messages)
    before, after = (
        np.argsort(-queries @ vectors.T)[:, :24] for vectors in (exact, unpack(pack(exact), embedder.width))
    )
    return round(mean(len({*ours} & {*theirs}) / 24 for ours, theirs in zip(before, after, strict=True)), 4)


def writing(facts, count=100_000):
    memories = distinct_facts(facts, count)
    with deployed() as deployment:
        redis, client = deployment.server.redis, deployment.client
        before = redis.info()["used_memory"]
        took = sum(
            timed(client.remember, "big", memories[n : n + 1000], bulk=True)[0] for n in range(0, count, 1000)
        )
        commit_random_vectors(client.store)
        time.sleep(2)  # Redis finishes growing its tables.
        size = (redis.info()["used_memory"] - before) / count
    text = mean(len(memory["text"].encode()) for memory in memories)
    return {
        "facts_a_second": round(1000 * count / took),
        "bytes_a_fact": round(size),
        "of_which_overhead": round(size - text - 2 * 384),
    }


def importing(facts, count):
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "rows.jsonl")).open("w") as file:
            file.writelines(
                json.dumps({"scope": f"s{n // 1000}", "text": f"{facts[n % len(facts)]} {n}"}) + "\n"
                for n in range(count)
            )
        started, peak = time.perf_counter(), 0
        command = psutil.Popen(
            [*RECALLQ, "import", path], env=clean_environment(redis_url=server.url), stdout=subprocess.DEVNULL
        )
        while command.poll() is None:
            peak = max(peak, command.memory_info().rss)
            time.sleep(0.05)
        assert command.returncode == 0
    return {"rows_a_second": round(count / (time.perf_counter() - started)), "peak_mb": round(peak / 1e6)}


def interference(sets, facts):
    """Idle and busy spells alternate. Turns come a fifth of a second apart, and bulk work fills the gaps."""
    turns = [row for row in rows_in(sets, "locomo/turns.jsonl") if row["scope"] == "conv-26"][:40]
    times, embedded = {"idle": [], "busy": []}, []
    with deployed("embed", "rerank", "bulk") as deployment:
        client = deployment.client
        load(client, [row for row in rows_in(sets, "locomo/memories.jsonl") if row["scope"] == "conv-26"])
        client.select("conv-26", "Warm the index")
        for spell in ["idle", "busy"] * 3:
            if spell == "busy":
                client.remember("bulk", distinct_facts(facts, 10_000), bulk=True)
            for turn in turns:
                time.sleep(0.2)
                times[spell].append(timed(client.select, "conv-26", turn["message"])[0])
            for memory in distinct_facts(facts, 5, str(len(embedded))) if spell == "busy" else ():
                embedded.append(
                    timed(client.remember, "new", [memory])[0] + timed(client.wait_embedded, "new")[0]
                )
            assert (spell == "busy") == (client.store.memories.unembedded("bulk")[0] > 0)
            client.erase("bulk")
            time.sleep(3)
    idle, busy = spread(times["idle"]), spread(times["busy"])
    return {
        "idle_ms": idle,
        "busy_ms": busy,
        "p95_ratio": round(busy["p95"] / idle["p95"], 2),
        "slowest_new_memory_ms": round(max(embedded)),
    }


def run(sets):
    facts = texts_in(sets, "locomo/memories.jsonl")
    return {
        "embedding": embedding(sets),
        "float16_top_24": rounding(facts, texts_in(sets, "locomo/turns.jsonl", "message")),
        "writing": writing(facts),
        "import": {count: importing(facts, count) for count in (100_000, 1_000_000)},
        "interference": interference(sets, facts),
    }
