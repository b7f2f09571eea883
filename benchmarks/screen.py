"""A deployment with logit thresholds fits its own screen, which then meets people that it has not seen."""

import tempfile
import tomllib
from pathlib import Path

import tomli_w

from benchmarks import stem_size
from benchmarks.bench import deployed, load, picks, timed_turn, warm
from benchmarks.data import FITTED, HELD_OUT, shuffled, under, with_turns
from benchmarks.report import at_least, at_most, figure_table
from worker.profiles.loader import BUILT_IN, load_profile, resolve_models
from worker.selection.screen import Screen

UNSEEN_TURNS = 200


def write_profile(path):
    """`stem`'s queries, shortlist and thresholds on the multilingual models, with no screen."""
    stem, small = (tomllib.loads(BUILT_IN[name].read_text()) for name in ("stem", "multilingual"))
    tables = stem | {name: small[name] for name in ("language", "embedder", "reranker")}
    tables["queries"]["max_message_tokens"] = small["queries"]["max_message_tokens"]
    tables["calibration"]["reranker"] = small["calibration"]["reranker"]
    path.write_text(tomli_w.dumps(tables))
    return path


def traffic(data):
    """The turns that the deployment learns from, and those of other people."""
    seen, unseen = [under(FITTED, data.labelled(FITTED))], [under(HELD_OUT, data.labelled(HELD_OUT))]
    for name in data.present("locomo"):
        labelled = under(name, data.whole(name))
        last = sorted(labelled.memories)[-2:]
        for side, is_last in ((seen, False), (unseen, True)):
            turns = [turn for turn in labelled.turns if (turn.scope in last) == is_last]
            side.append(with_turns(labelled, turns[: data.sized(len(turns))]))
    return joined(seen), joined(unseen)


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


def try_out(client, turns):
    """The screened turns come first, or the exhaustive ones would teach the screen about these people.

    The screened turns include those that the worker audits, and so scores in full.
    """
    screened, full = (
        [timed_turn(client, turn.scope, turn.message, history=turn.history, **options)[1] for turn in turns]
        for options in ({}, {"exhaustive": True})
    )
    scored, pairs = (sum(each.pairs_scored for each in selections) for selections in (screened, full))
    kept = sum(len(picks(ours) & picks(theirs)) for ours, theirs in zip(screened, full, strict=True))
    wanted = sum(len(picks(each)) for each in full)
    return {
        "Unseen turns": f"{len(turns)}, with {pairs:,} pairs and {wanted} picks when scored in full",
        "Pairs scored": at_most(scored / pairs, 0.4, "{:.1%}"),
        "Picks kept": at_least(kept / wanted, 0.98, "{:.1%}"),
    }


def run(data):
    seen, unseen = traffic(data)
    unseen = with_turns(unseen, unseen.turns[: data.sized(UNSEEN_TURNS)])
    with tempfile.TemporaryDirectory() as folder:
        path = write_profile(Path(folder, "logits.toml"))
        with deployed("embed", "rerank", profile=path) as deployment:
            load(deployment.client, seen.memories | unseen.memories)
            warm(deployment.client, list(seen.memories)[:1])
            screen, turns, picked = feed(deployment, seen.turns)
            figures = {
                "A screen was fitted"
                if screen
                else "NO screen was fitted": f"after {turns} turns, with {picked} picks"
            }
            if screen:
                figures |= try_out(deployment.client, unseen.turns)
        if screen:
            sample = with_turns(unseen, unseen.turns[: data.sized(10)])
            figures |= stem_size.with_and_without(screen, resolve_models(load_profile(path)), sample)
    figure_table("The self-fitted screen.", figures)
