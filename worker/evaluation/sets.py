"""Labelled sets: a folder of memories, and of turns that say which of them should be selected."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ConfigDict

from recallq.errors import InvalidInput
from recallq.fields import Name
from recallq.memories import Document, Fact, Memory, Skill
from recallq.requests import Turn
from worker.index.packing import pack, unpack
from worker.models.embedder import Embedder
from worker.selection.memory_index import MemoryIndex, texts_of
from worker.selection.rule import KINDS, Kind
from worker.transfer.imports import BadRow, read_rows
from worker.transfer.imports.json_files import read_json_lines

_LABELS = {"facts": Fact, "skills": Skill, "documents": Document}
_MEMORIES_A_BATCH = 256


class LabelledTurn(Turn):
    """An empty list means that nothing should be selected; without the key, that kind is not judged."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    scope: Name
    language: Name | None = None
    group: Name | None = None
    facts: frozenset[Name] | None = None
    skills: frozenset[Name] | None = None
    documents: frozenset[Name] | None = None

    @property
    def kinds(self) -> list[Kind]:
        """Which of facts and skills it judges."""
        return [kind for kind in KINDS if getattr(self, kind) is not None]


class LabelledSet(NamedTuple):
    name: str
    memories: dict[str, dict[str, Memory]]  # by scope, then by id
    turns: list[LabelledTurn]

    def without_examples(self, every: int = 1) -> "LabelledSet":
        """The same set, as if nobody had written examples for its facts, or for every second one."""
        memories = {scope: dict(own) for scope, own in self.memories.items()}
        for own in memories.values():
            for fact in [memory for memory in own.values() if isinstance(memory, Fact)][::every]:
                own[fact.id] = fact.model_copy(update={"examples": ()})
        name = f"{self.name}, {'no' if every == 1 else 'some'} examples"
        return self if memories == self.memories else LabelledSet(name, memories, self.turns)

    def mid_conversation(self) -> "LabelledSet":
        """The same set, with other messages of the scope before each turn that has no history.

        Labelled turns tend to have a history only where it matters, and real ones nearly always have one.
        """
        openers = [turn for turn in self.turns if not turn.history]
        by_scope, draw = defaultdict(list), random.Random(0)
        for turn in openers:
            by_scope[turn.scope].append(turn.message)

        def with_history(turn: LabelledTurn) -> LabelledTurn:
            drawn = draw.choices(by_scope[turn.scope], k=draw.randint(1, 4))
            return turn.model_copy(update={"history": tuple(text for text in drawn if text != turn.message)})

        if 2 * len(openers) < len(self.turns):
            return self
        turns = [turn if turn.history else with_history(turn) for turn in self.turns]
        return LabelledSet(f"{self.name}, mid-conversation", self.memories, turns)


@dataclass(frozen=True)
class IndexedScope:
    """A scope as a worker would hold it, with its turns that judge facts or skills."""

    index: MemoryIndex
    ids: list[str]  # by version
    turns: list[LabelledTurn]


def read_set(folder: Path) -> LabelledSet:
    """Read and check a whole set. The first fault is raised, with its file and line."""
    memories_file, turns_file = folder / "memories.jsonl", folder / "turns.jsonl"
    if not (memories_file.is_file() and turns_file.is_file()):
        raise InvalidInput(f"{folder} is not a labelled set: a folder with memories.jsonl and turns.jsonl.")
    memories: dict[str, dict[str, Memory]] = {}
    for row in read_rows(memories_file):
        if isinstance(row, BadRow):
            raise InvalidInput(f"{row.place}: {row.cause}")
        memories.setdefault(row.scope, {})[row.memory.id] = row.memory
    for own in memories.values():
        for fact in [memory for memory in own.values() if isinstance(memory, Fact)]:
            own |= {
                id: own[id].model_copy(update={"replaced_by": fact.id}) for id in fact.replaces if id in own
            }
    try:
        turns = list(_read_turns(turns_file, memories))
    except OSError as error:
        raise InvalidInput(f"{turns_file}: cannot be read: {error.strerror}") from None
    if not turns:
        raise InvalidInput(f"{turns_file}: holds no turns")
    return LabelledSet(folder.resolve().name, memories, turns)


def index_scopes(labelled: LabelledSet, embedder: Embedder) -> Iterator[IndexedScope]:
    """Embed one scope at a time, rounding its vectors as Redis stores them."""
    turns = defaultdict(list)
    for turn in labelled.turns:
        if turn.kinds:
            turns[turn.scope].append(turn)
    for scope, own in turns.items():
        memories = [each for each in labelled.memories[scope].values() if not isinstance(each, Document)]
        yield IndexedScope(index_memories(memories, embedder), [each.id for each in memories], own)


def index_memories(memories: Sequence[Fact | Skill], embedder: Embedder) -> MemoryIndex:
    """Each memory's version is its position."""
    index = MemoryIndex()
    numbered = enumerate(memories)
    while batch := list(islice(numbered, _MEMORIES_A_BATCH)):
        texts = [text for _, memory in batch for text in texts_of(memory)]
        vectors = unpack(pack(embedder.embed_passages(texts)), embedder.width)
        for version, memory in batch:
            own, vectors = np.split(vectors, [len(texts_of(memory))])
            if np.isfinite(own).all():
                index.put(version, memory, own)
    return index


def _read_turns(path: Path, memories: dict[str, dict[str, Memory]]) -> Iterator[LabelledTurn]:
    for row in read_json_lines(path):
        try:
            if isinstance(row, BadRow):
                raise InvalidInput(row.cause)
            turn = LabelledTurn(**{key: value for key, value in row.fields.items() if value is not None})
            _check_labels(turn, memories)
        except InvalidInput as error:
            raise InvalidInput(f"{row.place}: {error}") from None
        yield turn


def _check_labels(turn: LabelledTurn, memories: dict[str, dict[str, Memory]]) -> None:
    """A label that no score could select would pass for a miss."""
    if turn.scope not in memories:
        raise InvalidInput(f"scope: memories.jsonl has no scope {turn.scope!r}")
    if turn.also or turn.exclude:
        raise InvalidInput(
            "also, exclude: a labelled turn takes neither; give its scope just what it may select"
        )
    if all(getattr(turn, key) is None for key in _LABELS):
        raise InvalidInput("has no labels; list the ids to select under facts, skills or documents")
    for key, kind in _LABELS.items():
        for label in sorted(getattr(turn, key) or ()):
            memory = memories[turn.scope].get(label)
            if isinstance(memory, Fact) and memory.pinned:
                raise InvalidInput(f"{key}: {label!r} is pinned, so it is in every selection; drop the label")
            if not isinstance(memory, kind):
                raise InvalidInput(f"{key}: its scope has no {kind.__name__.lower()} with the id {label!r}")
