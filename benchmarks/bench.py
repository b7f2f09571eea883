"""What the end-to-end benchmarks share: a deployment, timing, and memories with made-up vectors."""

import json
import random
import time
from contextlib import contextmanager

import numpy as np
import psutil

from recallq.store.leases import Lease
from tests.support.rig import Deployment, Server
from worker.index.packing import pack


@contextmanager
def deployed(*queues, **settings):
    """Workers on the private Redis of `recallq up`, which syncs each write to disk before it replies."""
    with Server() as server, Deployment(server.url, **settings) as deployment:
        deployment.server = server
        deployment.start(*queues)
        yield deployment


def rows_in(sets, file):
    with (sets / file).open() as lines:
        return [json.loads(line) for line in lines]


def load(client, rows, scope=None):
    """Remember rows of a set, in their own scopes or in one, and wait for their vectors."""
    for name in dict.fromkeys(row["scope"] for row in rows):
        own = [
            {key: value for key, value in row.items() if key != "scope"}
            for row in rows
            if row["scope"] == name
        ]
        client.remember(scope or name, own)
        client.wait_embedded(scope or name, timeout=None)


def distinct_facts(texts, count, salt=""):
    draw = random.Random(f"{count}{salt}")
    return [{"text": f"{draw.choice(texts)} {salt}{n}"} for n in range(count)]


def commit_random_vectors(store, width=384):
    """Stand in for the bulk worker where only sizes matter, and embedding would take most of the run."""
    random_rows = np.random.default_rng(0)
    while claimed := store.vectors.claim(lease := Lease("bulk", "0"), 10**9, 1):
        store.vectors.save(lease, [(item, unit_vector(random_rows, width)) for item in claimed])
        store.leases.release(lease)


def unit_vector(random_rows, width):
    vector = random_rows.standard_normal(width, np.float32)
    return pack(vector / np.linalg.norm(vector))


def timed(work, *args, **kwargs):
    """Milliseconds, and the result."""
    started = time.perf_counter()
    result = work(*args, **kwargs)
    return 1000 * (time.perf_counter() - started), result


def spread(milliseconds):
    p50, p95 = np.percentile(milliseconds, [50, 95]).round(1).tolist()
    return {"mean": round(float(np.mean(milliseconds)), 1), "p50": p50, "p95": p95}


def megabytes(worker):
    """Resident memory of the Celery parent and its child together, so what they share counts twice."""
    parent = psutil.Process(worker.process.pid)
    return round(sum(process.memory_info().rss for process in [parent, *parent.children()]) / 1e6)


def picks(selection):
    return {memory.id for memory in selection.facts + selection.skills}
