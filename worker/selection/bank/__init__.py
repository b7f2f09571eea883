"""The association bank: model-written text, which is embedded once for each embedder.

It lists facts and skills with messages that they bear on; impersonal messages, which need no fact;
follow-ups, which lean on earlier messages; and facts with the later ones that outdate them.
"""

import json
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.numpy
import structlog
from numpy.typing import NDArray

from worker.index.vectors import Vectors
from worker.models import cache as model_cache
from worker.models.embedder import Embedder
from worker.selection.associations import Associations
from worker.selection.memory_index import unit

log = structlog.get_logger()

_Arrays = dict[str, NDArray[Any]]

_FOLDER = Path(__file__).parent
_LISTS = ("impersonal.txt", "follow-ups.txt")

_VERSION = 5  # of the cached arrays; raise it with any change to how they are made
_AXES = 160  # A turn reads every association, so their messages keep only this many dimensions.
_MAP_RIDGE = 3e-3
_LINE_RIDGE = 1e-3
_SUBJECT_RIDGE = 3
_TEXTS_A_CALL = 64  # so that turns which share the lanes are not held up

_loaded = WeakKeyDictionary[Embedder, "Bank"]()


class Bank(NamedTuple):
    facts: Associations
    skills: Associations
    subjects: Vectors  # a map that keeps what a fact shares with its update, and fades what changes


def bank_for(embedder: Embedder) -> Bank:
    """The first call on a machine embeds the bank, which takes seconds with a small embedder."""
    if embedder not in _loaded:
        common_words()
        _loaded[embedder] = Bank(
            facts=Associations(**_cached(embedder, "fact", partial(_associations, "fact"))),
            skills=Associations(**_cached(embedder, "skill", partial(_associations, "skill"))),
            **_cached(embedder, "update", _subjects),
        )
    return _loaded[embedder]


@cache
def common_words() -> frozenset[str]:
    """Words that the bank's facts write in lower case. One that starts a sentence is probably no name."""
    return frozenset(re.findall(r"\b[a-z]+\b", " ".join(row["fact"] for row in _rows("fact"))))


def _rows(kind: str) -> list[dict[str, Any]]:
    return list(map(json.loads, (_FOLDER / f"{kind}s.jsonl").read_text("utf-8").splitlines()))


def _cached(embedder: Embedder, kind: str, make: Callable[[Embedder], _Arrays]) -> _Arrays:
    def write(stem: Path) -> None:
        log.info("embedding_associations", model=embedder.spec.source, kind=kind)
        arrays = {name: np.ascontiguousarray(array) for name, array in make(embedder).items()}
        safetensors.numpy.save_file(arrays, stem.with_suffix(".data"))

    texts = (model_cache.sha256(_FOLDER / name) for name in (f"{kind}s.jsonl", *_LISTS))
    stem = model_cache.files([_VERSION, embedder.spec.fingerprint, embedder.precision, *texts], write)
    return safetensors.numpy.load_file(stem.with_suffix(".data"))


def _vectors(embed: Callable[[list[str]], Vectors], texts: list[str]) -> Vectors:
    calls = [texts[first : first + _TEXTS_A_CALL] for first in range(0, len(texts), _TEXTS_A_CALL)]
    vectors: Vectors = np.concatenate([embed(call) for call in calls])
    return np.nan_to_num(vectors)


def _associations(kind: str, embedder: Embedder) -> _Arrays:
    rows = _rows(kind)
    counts = np.array([len(row["messages"]) for row in rows])
    memories = _vectors(embedder.embed_passages, [row[kind] for row in rows])
    messages = _vectors(embedder.embed_queries, [message for row in rows for message in row["messages"]])
    impersonal, follow_ups = (
        _vectors(embedder.embed_queries, (_FOLDER / name).read_text("utf-8").splitlines()) for name in _LISTS
    )
    lines = {
        "personal": _line(messages, impersonal),
        "follow_up": _line(follow_ups, np.concatenate([messages, impersonal])),
    }
    mean, mean_memory = messages.mean(0), memories.mean(0)
    directions, impersonal = unit(messages - mean), unit(impersonal - mean)
    memories, owners = unit(memories - mean_memory), np.arange(len(rows))
    topics = unit(np.add.reduceat(directions, counts.cumsum() - counts))
    axes = np.linalg.eigh(topics.T @ topics + impersonal.T @ impersonal)[1][:, -_AXES:]
    # One skill serves messages that have little in common, such as "am I free?" and "move the dentist".
    one_by_one = kind == "skill"
    return {
        "mean_message": mean,
        "mean_memory": mean_memory,
        "axes": axes.T,
        "topics": topics @ axes,
        "messages": (directions if one_by_one else topics) @ axes,
        "impersonal": impersonal @ axes,
        "owners": owners.repeat(counts) if one_by_one else owners,
        "memories": memories,
        "to_memories": _ridge(directions, memories.repeat(counts, 0), _MAP_RIDGE),
        **lines,
    }


def _line(above: Vectors, below: Vectors) -> Vectors:
    """As many rows count on one side as on the other, so that the line does not favour the larger."""
    shape = max(above.shape, below.shape)
    both = np.concatenate([np.resize(above, shape), np.resize(below, shape)])
    with_constant = np.pad(both, ((0, 0), (0, 1)), constant_values=1)
    return _ridge(with_constant, np.array([1, -1], np.float32).repeat(shape[0]), _LINE_RIDGE)


def _ridge(inputs: Vectors, outputs: Vectors, penalty: float) -> Vectors:
    gram = inputs.T @ inputs + penalty * len(inputs) * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ outputs).astype(np.float32)


def _subjects(embedder: Embedder) -> _Arrays:
    """The directions in which facts agree with their updates, each weighted by their correlation in it."""
    ages = (
        _vectors(embedder.embed_passages, [row[age] for row in _rows("update")]) for age in ("old", "new")
    )
    old, new = (unit(vectors - vectors.mean(0)) for vectors in ages)
    both, width = np.concatenate([old, new]), old.shape[1]
    variances, axes = np.linalg.eigh(both.T @ both / len(both) + _SUBJECT_RIDGE / width * np.eye(width))
    whitening = axes / np.sqrt(variances)
    agreement = (old.T @ new + new.T @ old) / len(both)
    correlations, directions = np.linalg.eigh(whitening.T @ agreement @ whitening)
    weighted = whitening @ directions * np.maximum(correlations, 0) ** 0.75
    return {"subjects": weighted[:, -_AXES:].astype(np.float32)}
