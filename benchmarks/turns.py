"""A whole turn through the client, Redis and Celery, against the peers' reranking alone."""

import random
from collections import defaultdict
from itertools import product
from statistics import mean

from benchmarks.bench import deployed, load, megabytes, picks, rows_in, spread, timed
from benchmarks.peers import Peers
from worker.selection.memory_index import texts_of

TURNS_A_SET = 30


def full_shortlist(client, scope, message, selection):
    """The pairs that the reranker's card prescribes: 24 facts, and each of 4 skills' texts."""
    return [(message, text) for one in selection.explain for text in texts_of(client.get(scope, one.id))[:5]]


def race(client, int8_client, peers, turns):
    """Everyone takes each turn in succession, so that a slow spell of the machine falls on all."""
    times, pairs, kept, wanted = defaultdict(list), defaultdict(list), 0, 0
    for scope in {scope for scope, _ in turns}:
        for each in (client, int8_client):
            each.select(scope, "Warm this scope's index")
    peers.rerank([("Warm", "up")] * 24)
    for scope, message in turns:
        ours = {
            "recallq": timed(client.select, scope, message),
            "recallq, lite-int8": timed(int8_client.select, scope, message),
            "recallq, exhaustive": timed(client.select, scope, message, exhaustive=True, explain=True),
        }
        for name, (milliseconds, selection) in ours.items():
            assert selection.status == "complete"
            times[name].append(milliseconds)
            pairs[name].append(selection.pairs_scored)
        screened, _, exhaustive = (selection for _, selection in ours.values())
        shortlist = full_shortlist(client, scope, message, exhaustive)
        pairs["peers"].append(len(shortlist))
        for name, seconds in (theirs := peers.rerank(shortlist)).items():
            times[name].append(1000 * seconds)
        kept, wanted = kept + len(picks(screened) & picks(exhaustive)), wanted + len(picks(exhaustive))
    fastest_peer = min(mean(times[name]) for name in theirs)
    return {
        "turns": len(turns),
        "ms": {name: spread(milliseconds) for name, milliseconds in times.items()},
        "pairs": {name: round(mean(counts), 1) for name, counts in pairs.items()},
        "kept": f"{kept} of {wanted}",
        "speedup": {name: round(fastest_peer / mean(times[name]), 2) for name in ours},
    }


def overhead(client, facts, messages):
    """What a turn spends outside the models, in a scope of 1,000 facts."""
    client.remember("thousand", [{"text": row["text"]} for row in facts[:1000]])
    client.wait_embedded("thousand")
    turns = [timed(client.select, "thousand", message) for message in messages]
    return spread([took - turn.timings["embed"] - turn.timings["rerank"] for took, turn in turns[1:]])


def run(sets):
    draw = random.Random(0)
    facts = rows_in(sets, "locomo/memories.jsonl") + rows_in(sets, "prefeval/memories.jsonl")
    skills = rows_in(sets, "metatool/memories.jsonl")
    locomo, prefeval, metatool = (
        [
            (row["scope"], row["message"])
            for row in draw.sample(rows_in(sets, f"{name}/turns.jsonl"), TURNS_A_SET)
        ]
        for name in ("locomo", "prefeval", "metatool")
    )
    # Each scope of facts gets one library of skills. A skill request goes to a scope with its library.
    libraries = sorted({row["scope"] for row in skills})
    library_of = {
        scope: libraries[n % len(libraries)]
        for n, scope in enumerate(sorted({row["scope"] for row in facts}))
    }
    requests = [
        (draw.choice([s for s in library_of if library_of[s] == library]), text) for library, text in metatool
    ]
    with (
        deployed("embed", "rerank") as deployment,
        deployed("embed", "rerank", profile="lite-int8") as int8,
        Peers() as peers,
    ):
        clients = deployment.client, int8.client
        for client in clients:
            load(client, facts)
        alone = race(*clients, peers, locomo + prefeval)
        for client, (scope, library) in product(clients, library_of.items()):
            load(client, [row for row in skills if row["scope"] == library], scope)
        return {
            "facts_and_skills": race(*clients, peers, locomo + prefeval + requests),
            "facts_alone": alone,
            "outside_the_models_ms": overhead(
                deployment.client, facts, [message for _, message in (locomo + prefeval) * 3]
            ),
            "rerank_worker_mb": megabytes(deployment.workers[1]),
        }
