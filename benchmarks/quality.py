"""The labelled sets through the client, Redis and the workers: cost and latency."""

from benchmarks.bench import deployed, load, picks, rows_in, spread, timed

SETS = {"lite": ("locomo", "prefeval", "metatool"), "multilingual": ("home",)}


def judge(client, sets, name):
    load(client, rows_in(sets, f"{name}/memories.jsonl"))
    misses, wrong, times = 0, 0, []
    for turn in rows_in(sets, f"{name}/turns.jsonl"):
        took, selection = timed(
            client.select, turn["scope"], turn["message"], history=turn.get("history", [])
        )
        assert selection.status == "complete"
        wanted = {*turn.get("facts", []), *turn.get("skills", [])}
        misses, wrong = misses + len(wanted - picks(selection)), wrong + len(picks(selection) - wanted)
        times.append(took)
    return {"cost": 3 * misses + wrong, "misses": misses, "wrong": wrong, "ms": spread(times)}


def run(sets):
    figures = {}
    for profile, names in SETS.items():
        with deployed("embed", "rerank", profile=profile) as deployment:
            figures |= {name: judge(deployment.client, sets, name) for name in names}
    return figures
