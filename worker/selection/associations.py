"""The association bank: what kinds of fact bear on what kinds of message, in any embedder's space.

No small embedder puts "satay recipe" near "allergic to peanuts". The bank pairs facts with messages that
they bear on, so a message can be turned into the direction of the facts that it is likely to need. It also
lists impersonal messages, which need no fact, and facts with the later ones that outdate them. All of it is
model-written text, which is embedded once.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.numpy
import structlog

from worker.index.vectors import Vectors
from worker.models import cache as model_cache
from worker.models.embedder import Embedder
from worker.selection.memory_index import unit

log = structlog.get_logger()

_ASSOCIATIONS = Path(__file__).with_name("bank") / "associations.jsonl"
_IMPERSONAL = _ASSOCIATIONS.with_name("impersonal.txt")
_UPDATES = _ASSOCIATIONS.with_name("updates.jsonl")

_VERSION = 2  # of the cached arrays; raise it with any change to `_embed`
_SHARPNESS = 22  # of the softmax over the nearest associations
_NEAREST = 32
_MAP_RIDGE = 3e-3
_PERSONAL_RIDGE = 1e-3
_SUBJECT_RIDGE = 3
_TEXTS_A_CALL = 64  # so that turns which share the lanes are not held up

_loaded = WeakKeyDictionary[Embedder, "Associations"]()


@dataclass(frozen=True)
class Associations:
    """Directions are unit vectors, taken from the mean of their kind so that they hold only the topic."""

    mean_message: Vectors
    messages: Vectors  # for each association, the direction of its messages
    facts: Vectors  # and that of its fact
    impersonal: Vectors
    to_facts: Vectors  # the least-squares map from a message's direction to its fact's
    personal: Vectors  # a line that gives 1 for the associations' messages, and -1 for impersonal ones
    subjects: Vectors  # a map that keeps what a fact shares with its update, and fades what changes

    def mapped(self, messages: Vectors) -> Vectors:
        """Where the facts for each message lie, by the whole bank. It is smooth, and covers new topics."""
        return (messages - self.mean_message) @ self.to_facts

    def look_up(self, messages: Vectors) -> tuple[Vectors, Vectors, Vectors]:
        """For each message: where its facts lie by the nearest associations, how personal it is, and by how
        much it is nearer to impersonal messages than to those associations.
        """
        directions = unit(messages - self.mean_message)
        cosines = np.matvec(self.messages, directions)
        nearest = np.argpartition(cosines, -_NEAREST)[:, -_NEAREST:]
        cosines = np.take_along_axis(cosines, nearest, 1)
        weights = np.exp(_SHARPNESS * cosines)
        facts = np.vecmat(weights / weights.sum(1, keepdims=True), self.facts[nearest])
        lead = _top_mean(np.matvec(self.impersonal, directions)) - _top_mean(cosines)
        return facts, messages @ self.personal[:-1] + self.personal[-1], np.maximum(lead, 0)


def associations_for(embedder: Embedder) -> Associations:
    """The first call on a machine embeds the bank, which takes seconds with a small embedder."""
    if embedder not in _loaded:

        def write(stem: Path) -> None:
            log.info("embedding_associations", model=embedder.spec.source)
            safetensors.numpy.save_file(_embed(embedder), stem.with_suffix(".data"))

        texts = map(model_cache.sha256, (_ASSOCIATIONS, _IMPERSONAL, _UPDATES))
        stem = model_cache.files([_VERSION, embedder.spec.fingerprint, embedder.precision, *texts], write)
        common_words()
        _loaded[embedder] = Associations(**safetensors.numpy.load_file(stem.with_suffix(".data")))
    return _loaded[embedder]


@cache
def common_words() -> frozenset[str]:
    """Words that the bank's facts write in lower case. One that starts a sentence is probably no name."""
    return frozenset(re.findall(r"\b[a-z]+\b", " ".join(_read())))


def _read() -> dict[str, list[str]]:
    rows = map(json.loads, _ASSOCIATIONS.read_text("utf-8").splitlines())
    return {row["fact"]: row["messages"] for row in rows}


def _embed(embedder: Embedder) -> dict[str, Vectors]:
    def vectors_of(texts: list[str], *, asked: bool) -> Vectors:
        embed = embedder.embed_queries if asked else embedder.embed_passages
        calls = [texts[first : first + _TEXTS_A_CALL] for first in range(0, len(texts), _TEXTS_A_CALL)]
        vectors: Vectors = np.concatenate([embed(call) for call in calls])
        return np.nan_to_num(vectors)

    bank = _read()
    counts = np.array([len(messages) for messages in bank.values()])
    facts = vectors_of(list(bank), asked=False)
    messages = vectors_of([message for messages in bank.values() for message in messages], asked=True)
    impersonal = vectors_of(_IMPERSONAL.read_text("utf-8").splitlines(), asked=True)

    updates = list(map(json.loads, _UPDATES.read_text("utf-8").splitlines()))
    old, new = (vectors_of([update[age] for update in updates], asked=False) for age in ("old", "new"))

    mean = messages.mean(0)
    facts, directions = unit(facts - facts.mean(0)), unit(messages - mean)
    # As many rows of one kind as of the other, so that the line does not favour the larger.
    balanced = np.concatenate([messages, np.resize(impersonal, messages.shape)])
    with_constant = np.pad(balanced, ((0, 0), (0, 1)), constant_values=1)
    return {
        "mean_message": mean,
        "messages": unit(np.add.reduceat(directions, counts.cumsum() - counts)),
        "facts": facts,
        "impersonal": unit(impersonal - mean),
        "to_facts": _ridge(directions, facts.repeat(counts, 0), _MAP_RIDGE),
        "subjects": _shared_directions(unit(old - old.mean(0)), unit(new - new.mean(0))),
        "personal": _ridge(
            with_constant, np.array([1, -1], np.float32).repeat(len(messages)), _PERSONAL_RIDGE
        ),
    }


def _ridge(inputs: Vectors, outputs: Vectors, penalty: float) -> Vectors:
    gram = inputs.T @ inputs + penalty * len(inputs) * np.eye(inputs.shape[1])
    return np.ascontiguousarray(np.linalg.solve(gram, inputs.T @ outputs), np.float32)


def _shared_directions(first: Vectors, second: Vectors) -> Vectors:
    """The directions in which pairs of rows agree, each weighted by their correlation in it."""
    both, width = np.concatenate([first, second]), first.shape[1]
    variances, axes = np.linalg.eigh(both.T @ both / len(both) + _SUBJECT_RIDGE / width * np.eye(width))
    whitening = axes / np.sqrt(variances)
    agreement = (first.T @ second + second.T @ first) / len(both)
    correlations, directions = np.linalg.eigh(whitening.T @ agreement @ whitening)
    return np.ascontiguousarray(whitening @ directions * np.maximum(correlations, 0) ** 0.75, np.float32)


def _top_mean(cosines: Vectors) -> Vectors:
    top: Vectors = np.partition(cosines, -3)[:, -3:].mean(1)
    return top
