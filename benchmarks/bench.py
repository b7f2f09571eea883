"""What the benchmarks share: a deployment, timing, and memories with made-up vectors."""

import time
from contextlib import contextmanager

import numpy as np
import psutil

from recallq import limits
from recallq.store.leases import Lease
from tests.support.rig import Deployment, Server
from worker.index.packing import pack
from worker.models.lanes import Lanes
from worker.profiles.loaded import load_models
from worker.profiles.loader import load_profile, resolve_models
from worker.selection.memory_index import texts_of


@contextmanager
def deployed(*queues, **settings):
    """Workers on the private Redis of `recallq up`, which syncs each write to disk before it replies."""
    with Server() as server, Deployment(server.url, **settings) as deployment:
        deployment.server = server
        deployment.start(*queues)
        yield deployment


def models_of(profile, precision="auto"):
    """The profile's models, in this process."""
    return load_models(resolve_models(load_profile(profile)), Lanes(precision=precision))


def load(client, scopes):
    """Remember each scope's memories, given as a list or by id, and wait for their vectors."""
    for scope, memories in scopes.items():
        client.remember(scope, memories.values() if isinstance(memories, dict) else memories)
    for scope in scopes:
        client.wait_embedded(scope, timeout=None)


def load_at_random(client, scope, memories):
    """Stand in for the bulk worker where only sizes matter, and embedding would take most of the run."""
    for first in range(0, len(memories), limits.BATCH):
        client.remember(scope, memories[first : first + limits.BATCH], bulk=True)
    commit_random_vectors(client.store)


def commit_random_vectors(store, width=384):
    random_rows = np.random.default_rng(0)
    while claimed := store.vectors.claim(lease := Lease("bulk", "0"), 10**9, 1):
        rows = [b"".join(unit_vector(random_rows, width) for _ in texts_of(item.memory)) for item in claimed]
        store.vectors.save(lease, list(zip(claimed, rows, strict=True)))
        store.leases.release(lease)


def unit_vector(random_rows, width):
    vector = random_rows.standard_normal(width, np.float32)
    return pack(vector / np.linalg.norm(vector))


def timed(work, *args, **kwargs):
    """Milliseconds, and the result."""
    started = time.perf_counter()
    result = work(*args, **kwargs)
    return 1000 * (time.perf_counter() - started), result


def timed_turn(client, scope, message, **options):
    milliseconds, selection = timed(client.select, scope, message, deadline=600, **options)
    assert selection.status == "complete", selection.warnings
    return milliseconds, selection


def warm(client, scopes):
    for scope in scopes:
        timed_turn(client, scope, f"Load the index of {scope}")


def rotated(items, by):
    """Whoever goes first finds the processor's caches cold, so contenders take turns at it."""
    items = list(items)
    return items[by % len(items) :] + items[: by % len(items)]


def megabytes(worker):
    """Resident memory of the Celery parent and its child together, so what they share counts twice."""
    parent = psutil.Process(worker.process.pid)
    return round(sum(process.memory_info().rss for process in [parent, *parent.children()]) / 1e6)


def picks(selection):
    return {(memory.kind, memory.id) for memory in selection.facts + selection.skills}
