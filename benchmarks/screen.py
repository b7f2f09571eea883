"""A deployment with logit thresholds fits its own screen, which then meets people that it has not seen."""

import tempfile
import tomllib
from pathlib import Path

import tomli_w

from benchmarks import stem_size
from benchmarks.bench import deployed, load, picks, timed_turn
from benchmarks.data import FITTED, HELD_OUT, shuffled, under, with_turns
from benchmarks.report import at_least, at_most, figure_table, table
from worker.profiles.loader import BUILT_IN, load_profile, resolve_models
from worker.selection.rule import KINDS
from worker.selection.screen import Screen

UNSEEN_TURNS = {"locomo": 110, HELD_OUT: 40}
UNSEEN_CONVERSATIONS = 2


def write_profile(path):
    """`stem`'s queries, shortlist and thresholds on the multilingual models, with no screen."""
    stem, small = (tomllib.loads(BUILT_IN[name].read_text()) for name in ("stem", "multilingual"))
    tables = stem | {name: small[name] for name in ("language", "embedder", "reranker")}
    tables["queries"]["max_message_tokens"] = small["queries"]["max_message_tokens"]
    tables["calibration"]["reranker"] = small["calibration"]["reranker"]
    path.write_text(tomli_w.dumps(tables))
    return path


def traffic(data):
    """The turns that the deployment learns from, and by set those of other people."""
    locomo = data.whole("locomo")
    others = sorted(locomo.memories)[-UNSEEN_CONVERSATIONS:]
    seen = [data.whole(FITTED), with_turns(locomo, [t for t in locomo.turns if t.scope not in others])]
    unseen = [with_turns(locomo, [t for t in locomo.turns if t.scope in others]), data.whole(HELD_OUT)]
    return joined([under(each.name, each) for each in seen]), [
        under(each.name, with_turns(each, each.turns[: data.sized(UNSEEN_TURNS[each.name])]))
        for each in unseen
    ]


def joined(sets):
    memories = {scope: own for each in sets for scope, own in each.memories.items()}
    return sets[0]._replace(memories=memories, turns=shuffled([turn for each in sets for turn in each.turns]))


def feed(deployment, turns):
    """Send turns until a screen is fitted. Returns it or None, and the turns and picks that it took."""
    picked = 0
    for number, turn in enumerate(turns, 1):
        _, selection = timed_turn(deployment.client, turn.scope, turn.message, history=turn.history)
        picked += len(picks(selection))
        if fitted := deployment.store.status().audit.fitted:
            return Screen.model_validate_json(fitted), number, picked
    return None, len(turns), picked


def try_out(client, sets):
    """By set, each turn's selection with the screen and in full. The worker's audits count as screened.

    All screened turns come first, or the full ones would teach the screen about these people.
    """

    def send(turns, **options):
        return [
            timed_turn(client, each.scope, each.message, history=each.history, **options)[1] for each in turns
        ]

    screened = {each.name: send(each.turns) for each in sets}
    return {
        each.name: list(zip(screened[each.name], send(each.turns, exhaustive=True), strict=True))
        for each in sets
    }


def screened_row(selections):
    scored = sum(screened.pairs_scored for screened, _ in selections)
    kept = sum(len(picks(screened) & picks(full)) for screened, full in selections)
    wanted = sum(len(picks(full)) for _, full in selections)
    return {
        "Turns": len(selections),
        "Pairs scored": at_most(scored / sum(full.pairs_scored for _, full in selections), 0.4, "{:.1%}"),
        "Picks in full": wanted,
        "Picks kept": at_least(kept / wanted, 0.98, "{:.1%}") if wanted else None,
    }


def run(data):
    if not data.present("locomo"):
        print("Skipped: it needs the set `locomo`. Chat alone gives too few picks to fit a screen to.\n")
        return
    seen, unseen = traffic(data)
    with tempfile.TemporaryDirectory() as folder:
        path = write_profile(Path(folder, "logits.toml"))
        profile = resolve_models(load_profile(path))
        with deployed("embed", "rerank", profile=path) as deployment:
            load(deployment.client, joined([seen, *unseen]).memories)
            screen, turns, picked = feed(deployment, seen.turns)
            assert screen, f"no screen was fitted after {turns} turns with {picked} picks"
            results = try_out(deployment.client, unseen)
    results["Both"] = [pair for selections in results.values() for pair in selections]
    table(
        "People that the screen has not seen.",
        [{"Set": name} | screened_row(own) for name, own in results.items()],
    )
    kinds = " and ".join(kind for kind in KINDS if getattr(screen, kind))
    figures = {"The worker fitted a screen": f"for {kinds}, after {turns} turns with {picked} picks"}
    both = joined(unseen)
    figures |= stem_size.with_and_without(screen, profile, with_turns(both, both.turns[: data.sized(10)]))
    figure_table("The screen.", figures)
