"""Like for like: the reranker alone against the peers, all scoring the same 24 pairs."""

from statistics import median

from benchmarks.bench import models_of, timed
from benchmarks.peers import Peers
from benchmarks.report import at_least, table

SHORTLIST = 24


def shortlists(data, count):
    """Messages, each paired with 24 facts. Time does not depend on their being related."""
    return [[(message, fact) for fact in data.facts(SHORTLIST)] for message in data.messages(count)]


def race(ours, theirs, jobs):
    """Each contender's milliseconds on each job but the first, which warms up.

    All take a job before any takes the next, so that a slow spell of the machine falls on all.
    """
    return [{name: timed(work, job)[0] for name, work in ours.items()} | theirs(job) for job in jobs][1:]


def typical(rounds, name):
    return median(row[name] for row in rounds)


def speedup(rounds, ours, peer):
    return median(row[peer] / row[ours] for row in rounds)


def run(data):
    ours = {"recallq": models_of("lite").reranker, "recallq, fp32": models_of("lite", "fp32").reranker}
    jobs = shortlists(data, 3 + data.sized(25, 2))
    with Peers() as peers:
        sizes = peers.tune("rerank", jobs[:3])
        scoring = {name: reranker.score for name, reranker in ours.items()}
        rounds = race(scoring, lambda pairs: peers.time("rerank", pairs), jobs[3:])
    fastest = min(sizes, key=lambda name: typical(rounds, name))
    fastest_fp32 = min((name for name in sizes if "int8" not in name), key=lambda name: typical(rounds, name))
    gains = {
        "recallq": f"{at_least(speedup(rounds, 'recallq', fastest), 1.4)} against {fastest}",
        "recallq, fp32": f"{speedup(rounds, 'recallq, fp32', fastest_fp32):.2f}x against {fastest_fp32}",
    }
    table(
        f"A 24-pair rerank, over {len(rounds)} rounds. recallq chose {ours['recallq'].precision}.",
        [
            {"": name, "Median ms": typical(rounds, name), "Batch": sizes.get(name), "Gain": gains.get(name)}
            for name in rounds[0]
        ],
    )
