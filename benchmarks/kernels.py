"""The models alone, against the peers: a 24-pair rerank, and embedding in memory."""

import json
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from benchmarks.peers import Peers
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loader import load_profile

SHORTLIST = 24


def texts_in(sets: Path, file: str, field: str = "text") -> list[str]:
    """One field of every row, in an order that is random but the same on every run."""
    with (sets / file).open() as rows:
        texts = [json.loads(row)[field] for row in rows]
    return random.Random(0).sample(texts, len(texts))


def shortlists(sets: Path, count: int) -> list[list[tuple[str, str]]]:
    """Real questions, each paired with 24 real facts. Time does not depend on their being related."""
    facts, draw = texts_in(sets, "locomo/memories.jsonl"), random.Random(0)
    messages = texts_in(sets, "locomo/turns.jsonl", "message")[:count]
    return [[(message, fact) for fact in draw.sample(facts, SHORTLIST)] for message in messages]


def seconds(work: Callable, items: Sequence) -> float:
    started = time.perf_counter()
    work(items)
    return time.perf_counter() - started


def race(ours: Callable, theirs: Callable[..., dict[str, float]], jobs: list) -> dict:
    """Take turns on each job, so that a slow spell of the machine falls on all. The first job warms up."""
    rounds = [{"recallq": seconds(ours, job), **theirs(job)} for job in jobs][1:]
    _, *peers = names = rounds[0]
    return {
        "items": len(jobs[0]),
        "median_ms": {name: round(1000 * median(row[name] for row in rounds), 1) for name in names},
        "speedup": {name: round(median(row[name] / row["recallq"] for row in rounds), 2) for name in peers},
    }


def run(sets: Path) -> dict:
    profile, lanes = load_profile("lite"), Lanes()
    embedder, reranker = Embedder(profile.embedder, lanes), Reranker(profile.reranker, lanes)
    facts, abstracts = texts_in(sets, "locomo/memories.jsonl"), texts_in(sets, "scifact/memories.jsonl")
    draw = random.Random(0)
    short = [draw.sample(facts, 256) for _ in range(8)]
    # Three facts to each passage, and passages of every length up to the token limit.
    passages = [[text[: draw.randint(100, 1400)] for text in draw.sample(abstracts, 64)] for _ in range(6)]
    mixed = [draw.sample(draw.sample(facts, 192) + some, 256) for some in passages]
    jobs = shortlists(sets, 31)
    queries = [seconds(embedder.embed_queries, [message]) for (message, _), *_ in jobs]
    with Peers() as peers:
        return {
            "cores": lanes.count,
            "query_ms": round(1000 * median(queries), 1),
            "rerank": race(reranker.score, peers.rerank, jobs),
            "rerank_int8": race(
                Reranker(load_profile("lite-int8").reranker, lanes).score, peers.rerank, jobs
            ),
            "embed_short": race(embedder.embed_passages, peers.embed, short),
            "embed_mixed": race(embedder.embed_passages, peers.embed, mixed),
        }
