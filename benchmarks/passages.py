"""Search in one large scope, through the client and a worker. The 768-wide vectors are random."""

import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.bench import deployed, megabytes, timed, unit_vector
from benchmarks.report import table
from recallq import Document
from recallq.store.leases import Lease
from recallq.store.records import digest
from tests.support.checks import variant_of_lite
from tests.support.stem_layouts import make_embedder
from worker.search.passages import Cut

WIDTH = 768
PASSAGES_A_DOCUMENT = 10


def write(client, documents, random_rows):
    """Store documents, each given as its passages, and commit those with random vectors."""
    store, by_title = client.store, {str(random_rows.random()): texts for texts in documents}
    client.remember(
        "big", [Document(title=title, text="".join(texts)) for title, texts in by_title.items()], bulk=True
    )
    while claimed := store.vectors.claim(lease := Lease("bulk", "0"), 10**6, 1):
        for document in claimed:
            cuts, start = [], 0
            for text in by_title[document.title]:
                cut = Cut(start=start, end=(start := start + len(text)), headings=(), text=text)
                cuts.append((digest(text), cut.model_dump_json()))
            vectors = {name: unit_vector(random_rows, WIDTH) for name, _ in cuts}
            store.vectors.save_passages(lease, document, vectors, cuts)
        store.leases.release(lease)


def measure(profile, count, data):
    random_rows, queries = np.random.default_rng(0), data.passages(41, words=(6, 14))
    passages = [f"{text} {n}" for n, text in enumerate(data.passages(count))]
    documents = [passages[n : n + PASSAGES_A_DOCUMENT] for n in range(0, count, PASSAGES_A_DOCUMENT)]
    with deployed("search", profile=profile) as deployment:
        client, [worker], redis = deployment.client, deployment.workers, deployment.server.redis

        def outside_the_embedder(query):
            took, result = timed(client.search, "big", query, rerank=False, deadline=600)
            assert result.passages
            return took - result.timings["embed"]

        empty, redis_empty = megabytes(worker), redis.info()["used_memory"]
        for first in range(0, len(documents), 1000):
            write(client, documents[first : first + 1000], random_rows)
        redis_bytes = redis.info()["used_memory"] - redis_empty
        cold = outside_the_embedder(queries[0])
        warm, after_a_write = [], []
        for n, query in enumerate(queries[1:]):
            if n % 2:
                write(client, [data.passages(1)], random_rows)
            (after_a_write if n % 2 else warm).append(outside_the_embedder(query))
        index = megabytes(worker) - empty
    text_bytes = sum(len(text.encode()) for text in passages)
    return {
        "Passages": count,
        "Warm search, ms": median(warm),
        "After a write, ms": median(after_a_write),
        "Cold load, s": cold / 1000,
        "Worker's growth, MB": index,
        "Matrix and text, MB": f"{count * WIDTH * 4 / 1e6:.0f} + {text_bytes / 1e6:.0f}",
        "Bytes in Redis for a passage": f"{redis_bytes / count:,.0f}, for {text_bytes / count:.0f} of text",
    }


def run(data):
    with tempfile.TemporaryDirectory() as folder:
        profile = variant_of_lite(Path(folder, "wide.toml"), embedder=make_embedder(Path(folder), WIDTH))
        rows = [measure(profile, data.sized(count), data) for count in (10_000, 100_000)]
    table("One large scope, without reranking and outside the embedder.", rows)
