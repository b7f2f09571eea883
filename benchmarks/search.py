"""A default search through the client and a worker, against fusion alone and reranking the best 20."""

import re
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from benchmarks.bench import deployed, load, rotated, timed
from benchmarks.data import FITTED, HELD_OUT, shuffled, under, with_turns
from benchmarks.report import at_most, table
from tests.support.checks import variant_of_lite
from worker.evaluation.searches import measure

BEST_20 = {"logit_weight": 0.03, "rerank_margin": 100, "rerank_tokens": 100_000}
TIMED = 30


def corpora(data):
    """Each one's name, its memories by scope, and its queries: a scope, a text and the relevant ids."""
    headings = {heading: 0 for text in data.manual.values() for heading in re.findall(r"(?m)^## (.+)", text)}
    pages = [{"kind": "document", "id": name, "text": text} for name, text in data.manual.items()]
    queries = [("manual", heading, None) for heading in shuffled(headings)[: data.sized(TIMED)]]
    yield "This manual, by its headings", {"manual": pages[: data.sized(len(pages))]}, queries

    chats = [under(name, data.labelled(name)) for name in (HELD_OUT, FITTED)]
    memories = chats[0].memories | chats[1].memories
    direct = [turn for chat in chats for turn in chat.turns if turn.group == "direct"]
    sets = {"Chat facts, by direct questions": with_turns(chats[0]._replace(memories=memories), direct)}
    if data.present("scifact"):
        sets["SciFact"] = data.scifact()
    for name, labelled in sets.items():
        queries = [(turn.scope, turn.message, turn.documents or turn.facts) for turn in labelled.turns]
        yield name, labelled.memories, [query for query in queries if query[2]]


def search(client, scope, query, **options):
    took, result = timed(client.search, scope, query, unrestricted=True, deadline=600, **options)
    assert result.status == "complete", result.warnings
    return took, result


def ndcg(result, relevant):
    ids = [passage.document_id for passage in result.passages] + [fact.id for fact in result.facts]
    return measure(ids, set(relevant))["nDCG@10"]


def compare(clients, memories, queries):
    for client in clients.values():
        load(client, memories)
        for scope in memories:
            search(client, scope, f"Load the index of {scope}")
    times, pairs, gains = defaultdict(list), [], defaultdict(list)
    for n, (scope, query, relevant) in enumerate(queries):
        for name in rotated(clients, n) if n < TIMED else ["default"]:
            took, result = search(clients[name], scope, query)
            times[name] += [took] * (n < TIMED)
            if name == "default":
                pairs.append(result.pairs_scored)
                gains["nDCG@10"] += [ndcg(result, relevant)] if relevant else []
        if relevant:
            _, fused = search(clients["default"], scope, query, rerank=False)
            gains["With fusion alone"].append(ndcg(fused, relevant))
    return {
        "Queries": len(queries),
        "Mean ms": mean(times["default"]),
        "Pairs": mean(pairs),
        "Reranking 20, ms": mean(times["best 20"]),
        "Share of that time": at_most(mean(times["default"]) / mean(times["best 20"]), 1 / 3, "{:.0%}"),
    } | {name: f"{mean(own):.3f}" for name, own in gains.items() if own}


def run(data):
    with tempfile.TemporaryDirectory() as folder:
        profile = variant_of_lite(Path(folder, "best-20.toml"), search=BEST_20)
        with deployed("embed", "search") as default, deployed("embed", "search", profile=profile) as deep:
            clients = {"default": default.client, "best 20": deep.client}
            rows = [{"": name} | compare(clients, *corpus) for name, *corpus in corpora(data)]
    table(f"Times are over each corpus's first {TIMED} queries.", rows)
