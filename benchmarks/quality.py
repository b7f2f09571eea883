"""What turns select from the labelled sets, through the client, Redis and the workers."""

from functools import cache

from benchmarks.bench import deployed, load, models_of, timed_turn, warm
from benchmarks.data import HELD_OUT, HELD_OUT_SKILLS, with_turns
from benchmarks.report import percent, table
from worker.evaluation.figures import Judged, figures
from worker.evaluation.turns import run_turns

PUBLIC = {"lite": ("ikat", "prefeval", "locomo", "metatool"), "multilingual": ("home",)}
PUBLIC_TURNS = 150


def judge(deployment, labelled):
    """Send a set's turns to a running deployment, and judge each kind of each. Erases its scopes again.

    A selection does not show its shortlist, so only the picks count as shortlisted.
    """
    client, judged = deployment.client, []
    load(client, labelled.memories)
    warm(client, labelled.memories)
    for turn in labelled.turns:
        took, selection = timed_turn(client, turn.scope, turn.message, history=turn.history, tags=turn.tags)
        for kind in turn.kinds:
            picked = [each for each in getattr(selection, kind) if not getattr(each, "pinned", False)]
            ids = frozenset(each.id for each in picked)
            sensitive = frozenset(each.id for each in picked if getattr(each, "sensitive", False))
            judged.append(Judged(turn, kind, ids, ids, sensitive, selection.pairs_scored, took))
    for scope in labelled.memories:
        client.erase(scope)
    return judged


def with_baselines(judged, labelled, loaded):
    """Add the rankings by cosine and by the reranker, which are worked out in this process."""
    run = run_turns(labelled, loaded, exhaustive=False, baselines=True, advance=lambda: None)
    rankings = {(id(each.turn), each.kind): each.baselines for each in run.judged}
    return [each._replace(baselines=rankings[id(each.turn), each.kind]) for each in judged]


def of_kind(judged, kind):
    """The figures of one kind, or None if the set does not judge it."""
    own = [each for each in judged if each.kind == kind]
    return figures(kind, "all", own) if own else None


def recall_row(judged, kind):
    own = of_kind(judged, kind)
    return {
        "Turns": own.turns,
        "Recall": percent(own.recall),
        f"{kind.title()} a turn": own.picks_a_turn,
        "Nearest by cosine": percent(own.recall_by_cosine),
        "Best by the reranker": percent(own.recall_by_reranker),
        "Wrong ones a turn": own.wrong_picks / own.turns,
        "p50 ms": own.p50_ms,
        "p95 ms": own.p95_ms,
    }


def conversation_row(judged, updates):
    """The mistakes that a user would notice. `updates` holds a scope, an outdated fact and its update."""
    facts = [each for each in judged if each.kind == "facts"]
    needless = [len(each.picked) for each in facts if each.turn.group == "none"]
    alone = [
        new not in each.picked
        for each in facts
        for scope, old, new in updates
        if each.turn.scope == scope and old in each.picked
    ]
    wrong_sensitive = of_kind(judged, "facts").turns_with_wrong_sensitive
    return {
        "Facts on a turn that needs none": sum(needless) / len(needless) if needless else None,
        "An outdated fact without its update": f"{sum(alone)} of {len(alone)}",
        "Turns with a wrong sensitive fact": percent(wrong_sensitive / len(facts)),
    }


def judge_all(profile, sets):
    loaded = models_of(profile)
    with deployed("embed", "rerank", profile=profile) as deployment:
        return {each.name: with_baselines(judge(deployment, each), each, loaded) for each in sets}


@cache
def held_out(data):
    """The headline: `lite` on people that it was never fitted to, with and without their facts' examples."""
    labelled = data.labelled(HELD_OUT)
    return judge_all("lite", [labelled, labelled.without_examples()])


def run(data):
    results = held_out(data) | judge_all("lite", [data.labelled(HELD_OUT_SKILLS)])
    for profile, names in PUBLIC.items():
        wholes = map(data.whole, data.present(*names))
        if sets := [with_turns(each, each.turns[: data.sized(PUBLIC_TURNS)]) for each in wholes]:
            results |= {f"{name}, `{profile}`": own for name, own in judge_all(profile, sets).items()}
    for kind in ("facts", "skills"):
        rows = [{"Set": name} | recall_row(own, kind) for name, own in results.items() if of_kind(own, kind)]
        table(f"{kind.title()}. The baselines take as many a turn.", rows)
    updates = data.updates(HELD_OUT)
    table(
        "Mistakes in conversation.",
        [{"Set": name} | conversation_row(own, updates) for name, own in held_out(data).items()],
    )
