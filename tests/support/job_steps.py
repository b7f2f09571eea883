"""A rerank or search worker in the test's own process, so that a test can look between any two claims."""

from types import SimpleNamespace

import numpy as np

from recallq.limits import MIB
from tasks.turns import run_next_search, score_next_turn
from tests.support.store_steps import claim, entry
from worker.index.packing import pack
from worker.jobs.audit import ScreenKeeper
from worker.jobs.index_cache import IndexCache
from worker.runtime.leases import LeaseKeeper
from worker.selection.memory_index import texts_of


class SteppedWorker:
    def __init__(self, client, loaded, queue="rerank", budget=1024 * MIB):
        client.store.revisions.record_first(entry("first"))
        self.client, self.store, self.queue = client, client.store, queue
        self.models = SimpleNamespace(serving={"first": loaded})
        self.leases = LeaseKeeper(client.store.leases)
        self.indexes = IndexCache(client.store.changes, budget)
        self.screens = ScreenKeeper(client.store.audit, automatic=False)
        self.job_seconds = 0.0
        self._embedder = loaded.embedder

    def step(self):
        return (score_next_turn if self.queue == "rerank" else run_next_search)(self)

    def is_pending(self, scope, turn_id):
        return self.client.selection(scope, turn_id, timeout=0).status == "pending"

    def select(self, scope, message, **options):
        turn_id = self.client.submit_turn(scope, message, **{"deadline": 60} | options)
        while self.is_pending(scope, turn_id):
            self.step()
        return self.client.selection(scope, turn_id)

    def embed(self, queue="embed", vectors=None):
        """Embed the facts and skills that wait. `vectors` gives a stand-in for each text."""
        while (claimed := claim(self.store, queue))[1]:
            lease, items = claimed
            embed = self._embedder.embed_passages
            rows = [(vectors or embed)(texts_of(item.memory)) for item in items]
            self.store.vectors.save(lease, list(zip(items, map(pack, rows), strict=True)))
            self.store.leases.release(lease)

    def remember_unrelated(self, scope, facts):
        """Store the facts with random vectors, which is quick."""
        random, width = np.random.default_rng(0), self._embedder.width
        self.client.remember(scope, facts, bulk=True)
        self.embed("bulk", lambda texts: random.normal(0, width**-0.5, (len(texts), width)))
