"""A whole turn through the client, Redis and Celery, against the peers' reranking alone."""

from collections import defaultdict
from statistics import mean, median

from benchmarks import quality
from benchmarks.bench import deployed, load, megabytes, models_of, rotated, timed_turn, warm
from benchmarks.chart import draw_turns
from benchmarks.data import FITTED, HELD_OUT, as_memories, under, with_turns
from benchmarks.kernels import SHORTLIST, shortlists
from benchmarks.peers import Peers
from benchmarks.report import at_least, at_most, figure_table, spread, table
from worker.evaluation.sets import index_scopes
from worker.selection.shortlist import top

TARGETS = {"facts and skills": 6, "facts alone": 4}
TURNS = 24  # of each workload, for each of the two
SKILLS, TEXTS_A_SKILL = 4, 5


def workloads(data):
    """Sets whose scopes all hold facts and skills. Direct questions have many more pairs scored."""
    held_out, fitted = data.whole(HELD_OUT), under(FITTED, data.whole(FITTED))
    both = held_out._replace(memories=held_out.memories | fitted.memories)
    turns = held_out.turns + sorted(fitted.turns, key=lambda turn: turn.scope)
    direct = [turn for turn in turns if turn.group == "direct"]
    yield "Conversation", with_turns(held_out, [turn for turn in held_out.turns if turn.group != "direct"])
    yield "Direct questions", with_turns(both, direct)
    if len(data.present("locomo", "metatool")) == 2:
        locomo, [library, *_] = data.whole("locomo"), data.whole("metatool").memories.values()
        yield "LoCoMo", locomo._replace(memories={s: own | library for s, own in locomo.memories.items()})


def halves(labelled, count):
    """Two sets with different turns, the second without the skills."""
    alone = with_turns(labelled, labelled.turns[1::2][:count])
    facts = {
        scope: {id: memory for id, memory in own.items() if memory.kind == "fact"}
        for scope, own in alone.memories.items()
    }
    return with_turns(labelled, labelled.turns[::2][:count]), alone._replace(memories=facts)


def card_shortlists(labelled, embedder):
    """Each turn with the pairs that the Stem reranker's card prescribes, but without its history."""
    for scope in index_scopes(labelled, embedder):
        for turn in scope.turns:
            [vector] = embedder.embed_queries([turn.message])
            facts = top(scope.index.facts.by_cosine(vector, ()), SHORTLIST, turn.message)
            skills = top(scope.index.skill_texts.by_cosine(vector, ()), SKILLS, turn.message)
            texts = [hit.item.text() for hit in facts]
            texts += [text for hit in skills for text in hit.item.texts[:TEXTS_A_SKILL]]
            yield turn, [(turn.message, text) for text in texts]


def race(clients, peers, labelled, embedder):
    """For each turn, each contender's milliseconds and pairs. Everyone sees each message once."""
    for client in clients.values():
        load(client, labelled.memories)
        warm(client, labelled.memories)
    rounds = []
    for n, (turn, pairs) in enumerate(list(card_shortlists(labelled, embedder))):
        results = dict.fromkeys(clients)
        for name in rotated(clients, n):
            took, selection = timed_turn(clients[name], turn.scope, turn.message, history=turn.history)
            results[name] = took, selection.pairs_scored
        rounds.append(results | {name: (ms, len(pairs)) for name, ms in peers.time("rerank", pairs).items()})
    return rounds


def mean_times(rounds):
    return {name: mean(row[name][0] for row in rounds) for name in rounds[0]}


def gain_row(rounds, target):
    times = mean_times(rounds)
    fastest = min((name for name in times if not name.startswith("recallq")), key=times.get)
    return {
        "Turns": len(rounds),
        "recallq, ms": times["recallq"],
        "Its pairs": mean(row["recallq"][1] for row in rounds),
        "Fastest peer, ms": times[fastest],
        "The peer's pairs": mean(row[fastest][1] for row in rounds),
        "Gain": at_least(times[fastest] / times["recallq"], target, "{:.1f}x"),
        "Gain in fp32": f"{times[fastest] / times['recallq, fp32']:.1f}x",
    }


def outside_the_models(client, data):
    """A turn's median milliseconds outside the embedder and the reranker, by the scope's size."""
    messages, figures = data.messages(data.sized(200, 4)), {}
    for size, own in ((70, messages[::2]), (1000, messages[1::2])):
        load(client, {str(size): as_memories(data.facts(data.sized(size)))})
        warm(client, [str(size)])
        turns = [timed_turn(client, str(size), message) for message in own]
        rest = median(took - turn.timings["embed"] - turn.timings.get("rerank", 0) for took, turn in turns)
        figures[f"Outside the models, {data.sized(size):,} facts"] = at_most(rest, 4)
    return figures


def draw(data, peers, rounds):
    """The cosine baseline is charged only the fastest peer's embedding of the message."""
    messages = [[message] for message in data.messages(data.sized(30, 4))]
    peers.tune("embed", messages[:2])
    embeddings = [peers.time("embed", message) for message in messages[2:]]
    embedding = min(mean(row[name] for row in embeddings) for name in embeddings[0])
    recalls = [quality.of_kind(judged, "facts") for judged in quality.held_out(data).values()]
    draw_turns(*recalls, mean_times(rounds), embedding, data.chart)


def run(data):
    embedder, results = models_of("lite").embedder, defaultdict(dict)
    with (
        deployed("embed", "rerank") as default,
        deployed("embed", "rerank", precision="fp32") as fp32,
        Peers() as peers,
    ):
        clients = {"recallq": default.client, "recallq, fp32": fp32.client}
        peers.tune("rerank", shortlists(data, data.sized(3)))
        for name, labelled in workloads(data):
            for holding, half in zip(TARGETS, halves(labelled, data.sized(TURNS)), strict=True):
                results[holding][name] = race(clients, peers, under(f"{name}, {holding}", half), embedder)
        for holding, by_name in results.items():
            every = by_name["All"] = [row for rounds in by_name.values() for row in rounds]
            rows = [{"": name} | gain_row(rounds, TARGETS[holding]) for name, rounds in by_name.items()]
            table(f"Means, with {holding}.", rows)
            rows = [{"": name} | spread([row[name][0] for row in every]) for name in every[0]]
            table(f"Every contender over all those turns, with {holding}.", rows)
        rest = outside_the_models(default.client, data)
        figure_table("The rest of a turn.", rest | {"The rerank worker, MB": megabytes(default.workers[1])})
        if data.chart:
            alone = results["facts alone"]
            draw(data, peers, alone["Conversation"] + alone["Direct questions"])
