"""Bulk work: embedding against the peers, how fast writes go in, and their size."""

import itertools
import json
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import mean

import psutil

from benchmarks.bench import commit_random_vectors, deployed, timed
from benchmarks.data import as_memories
from benchmarks.kernels import race, speedup, typical
from benchmarks.peers import Peers
from benchmarks.report import at_least, figure_table, table
from tests.support.rig import RECALLQ, Server, clean_environment, wait_until

ROUNDS = 3


def embedding(data):
    """From `remember` to stored vectors, while the peers only embed in memory."""
    scopes = map(str, itertools.count())
    workloads = [
        ("Short facts", "fact", data.facts, 800, 1.5),
        ("Passages", "document", data.passages, 100, 1.4),
    ]
    with deployed("bulk") as default, deployed("bulk", precision="fp32") as fp32, Peers() as peers:

        def store(client, kind, texts):
            client.remember(scope := next(scopes), as_memories(texts, kind=kind), bulk=True)
            # `wait_embedded` would look only every 100 ms.
            wait_until(lambda: client.store.memories.unembedded(scope) == (0, 0), timeout=600)

        for name, kind, draw, count, target in workloads:
            count = data.sized(count, 4)
            peers.tune("embed", [draw(count // 3)])
            ours = {
                "recallq": partial(store, default.client, kind),
                "recallq, fp32": partial(store, fp32.client, kind),
            }
            jobs = [draw(count // 3), *(draw(count) for _ in range(ROUNDS))]
            rounds = race(ours, partial(peers.time, "embed"), jobs)
            yield {
                "Texts": f"{name}, {count} at a time",
                "recallq, a second": 1000 * count / typical(rounds, "recallq"),
                "Against fastembed": at_least(speedup(rounds, "recallq", "fastembed"), target),
                "Against batched ONNX int8": at_least(speedup(rounds, "recallq", "batched ONNX int8"), 1),
                "Against PyTorch": f"{speedup(rounds, 'recallq', 'sentence-transformers'):.2f}x",
                "In fp32, against fastembed": f"{speedup(rounds, 'recallq, fp32', 'fastembed'):.2f}x",
            }


def writing(texts):
    memories = as_memories(texts)
    with deployed() as deployment:
        redis, client = deployment.server.redis, deployment.client
        before = redis.info()["used_memory"]
        batches = [memories[first : first + 1000] for first in range(0, len(texts), 1000)]
        took = sum(timed(client.remember, "big", batch, bulk=True)[0] for batch in batches)
        commit_random_vectors(client.store)
        time.sleep(1)  # Redis finishes growing its tables.
        size = (redis.info()["used_memory"] - before) / len(texts)
    return {
        "Facts that `remember` accepts a second, in batches of 1,000": 1000 * len(texts) / took,
        "Bytes in Redis for a fact": size,
        "Of those, neither text nor vector": size - mean(len(text.encode()) for text in texts) - 2 * 384,
    }


def importing(texts):
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        rows = ({"scope": str(n // 1000), "text": text} for n, text in enumerate(texts))
        (path := Path(folder, "rows.jsonl")).write_text("\n".join(map(json.dumps, rows)))
        started, peak = time.perf_counter(), 0
        command = psutil.Popen(
            [*RECALLQ, "import", path], env=clean_environment(redis_url=server.url), stdout=subprocess.DEVNULL
        )
        while command.poll() is None:
            peak = max(peak, command.memory_info().rss)
            time.sleep(0.05)
        assert command.returncode == 0
        rate = len(texts) / (time.perf_counter() - started)
    return {f"`import` of {len(texts):,} rows": f"{rate:,.0f} a second, in {peak / 1e6:.0f} MB"}


def run(data):
    table(f"From `remember` to stored vectors. Medians of {ROUNDS} rounds.", list(embedding(data)))
    figures = writing(data.facts(data.sized(20_000)))
    for count in (10_000, 100_000):
        figures |= importing(data.facts(data.sized(count)))
    figure_table("Writing alone.", figures)
