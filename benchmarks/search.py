"""SciFact through the client, Redis and the workers: nDCG@10 of the passages that a search returns."""

from statistics import mean

from benchmarks.bench import deployed, load, rows_in
from worker.evaluation.searches import measure


def run(sets):
    turns = rows_in(sets, "scifact/turns.jsonl")
    with deployed("embed", "search") as deployment:
        load(client := deployment.client, rows_in(sets, "scifact/memories.jsonl"))

        def judge(turn, rerank):
            result = client.search(turn["scope"], turn["message"], rerank=rerank)
            assert result.status == "complete"
            return measure([passage.document_id for passage in result.passages], set(turn["documents"]))

        stages = {
            "fusion": [judge(turn, False) for turn in turns],
            "reranked": [judge(turn, True) for turn in turns],
        }
    return {
        stage: {metric: round(mean(row[metric] for row in rows), 3) for metric in rows[0]}
        for stage, rows in stages.items()
    }
