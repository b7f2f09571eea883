"""What int8 costs in quality: `lite` in fp32, in int8, and in int8 over an index that both have written."""

import copy
import zlib

import numpy as np

from benchmarks.bench import models_of
from benchmarks.data import FITTED, HELD_OUT
from benchmarks.quality import of_kind
from benchmarks.report import at_most, percent, table
from worker.evaluation.turns import run_searches, run_turns
from worker.models.lanes import Lanes


def remembering(embedder):
    """`embed_passages`, but each text goes through the model only once."""
    vectors = {}

    def embed(texts, deadline=None):
        new = [text for text in dict.fromkeys(texts) if text not in vectors]
        vectors.update(zip(new, embedder.embed_passages(new), strict=True))
        return np.array([vectors[text] for text in texts])

    return embed


def mixing(*embeds):
    """Each text's vector comes from one of the embedders, by its hash."""

    def embed(texts, deadline=None):
        each = [own(texts) for own in embeds]
        return np.array([each[zlib.crc32(text.encode()) % len(embeds)][n] for n, text in enumerate(texts)])

    return embed


def indexing_with(embed, loaded):
    embedder = copy.copy(loaded.embedder)
    embedder.embed_passages = embed
    return loaded._replace(embedder=embedder)


def recall(sets, loaded):
    runs = [run_turns(each, loaded, exhaustive=False, baselines=False, advance=lambda: None) for each in sets]
    return of_kind([each for run in runs for each in run.judged], "facts")


def run(data):
    fp32, int8 = models_of("lite", "fp32"), models_of("lite")
    exact, rounded = remembering(fp32.embedder), remembering(int8.embedder)
    ways = {
        "fp32": indexing_with(exact, fp32),
        int8.embedder.precision + ", the default": indexing_with(rounded, int8),
        "The default, with half of the index in fp32": indexing_with(mixing(exact, rounded), int8),
    }
    sets = [data.labelled(name) for name in (HELD_OUT, FITTED)]
    facts = {name: recall(sets, loaded) for name, loaded in ways.items()}
    scores = {"Recall on both chat sets": {name: own.recall for name, own in facts.items()}}
    if data.present("scifact"):
        scifact = data.scifact()
        scores["SciFact nDCG@10"] = {
            name: run_searches(scifact, loaded, Lanes())["reranked"]["nDCG@10"]
            for name, loaded in ways.items()
        }
    rows = {name: {"": name, "Facts a turn": own.picks_a_turn} for name, own in facts.items()}
    for measure, by_way in scores.items():
        for name, score in by_way.items():
            lost = at_most(100 * (by_way["fp32"] - score), 1, "{:.1f}")
            rows[name][measure] = percent(score) + ("" if name == "fp32" else f"; points lost: {lost}")
    table("The workers' own selection and search, run in this process.", list(rows.values()))
