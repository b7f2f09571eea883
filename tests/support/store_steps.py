"""A worker's steps taken by hand, so that a test can stop between any two."""

import itertools
import threading
from contextlib import contextmanager
from unittest import mock

from recallq.outcomes import Outcome, StoredCandidate
from recallq.store import script
from recallq.store.leases import Lease
from recallq.store.revisions import Entry


def entry(name, revision=None):
    return Entry(profile=name, name=name, revision=revision or name, alias=name, content="{}")


def claim(store, queue="embed", generation="0", size=10**6):
    lease = Lease(queue, generation)
    return lease, store.vectors.claim(lease, size, 1024)


def embed_all(store, queue="embed", generation="0"):
    """Commit each fact's text in place of its vector, and return the texts."""
    while store.vectors.backfill(generation):
        pass
    lease, claimed = claim(store, queue, generation)
    store.vectors.save(lease, [(item, item.memory.text.encode()) for item in claimed])
    store.leases.release(lease)
    return [item.memory.text for item in claimed]


def claim_turn(store, needed_seconds=0):
    store.revisions.record_first(entry("first"))
    lease = Lease("rerank")
    return lease, store.jobs.claim(lease, ["first"], needed_seconds)


def select_everything(store, lease, job):
    versions = [
        version for scope in job.scopes for version in store.changes.versions(scope.source, "memories")
    ]
    chosen = [StoredCandidate(version=version, fate="selected", score=1) for version in versions]
    return store.jobs.finish(lease, job, Outcome(status="complete", candidates=chosen, explained=True))


def lapse(server, store):
    """Let every lease run out, and sweep."""
    for key in server.redis.scan_iter("*:leases"):
        server.redis.zadd(key, dict.fromkeys(server.redis.zrange(key, 0, -1), 0))
    store.sweep()


@contextmanager
def before_each_call(hook):
    """Run `hook(operation, send)` before each call of this thread to the store, but for the hook's own."""
    send, thread, inside = script._send, threading.current_thread(), []

    def hooked(run, operation, call):
        if not inside and threading.current_thread() is thread:
            inside.append(True)
            try:
                hook(operation, lambda: send(run, operation, call))
            finally:
                inside.clear()
        return send(run, operation, call)

    with mock.patch.object(script, "_send", hooked):
        yield


def losing_every_reply():
    """Each call runs twice, and its caller sees the second reply."""
    return before_each_call(lambda _, send: send())


def before_call(operation, action, number=1):
    """Run `action` just before that call of an operation."""
    calls = itertools.count(1)
    return before_each_call(lambda name, _: name == operation and next(calls) == number and action())
