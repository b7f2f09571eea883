"""The inputs of a run: the repository's labelled sets and manual, and the public sets if they were given."""

import itertools
import json
import random
import re
from functools import cached_property
from pathlib import Path

from worker.evaluation.sets import read_set

ROOT = Path(__file__).parents[1]
FITTED, HELD_OUT, HELD_OUT_SKILLS = "chat", "chat-held-out", "skills-held-out"


class Data:
    """Everything is drawn at random, but the same on every run. `size` multiplies every count."""

    def __init__(self, public, size=1, chart=None):
        self._folders = [ROOT / "tests/sets", *filter(None, [public])]
        self._size, self.chart = size, chart
        self._draw, self._numbers = random.Random(0), itertools.count()

    def sized(self, count, least=1):
        return max(least, round(count * self._size))

    def present(self, *names):
        """Those of the sets that are at hand."""
        return [name for name in names if self._folder(name)]

    def whole(self, name):
        labelled = read_set(self._folder(name))
        return labelled._replace(turns=shuffled(labelled.turns))

    def labelled(self, name):
        """A set with its turns shuffled. A smaller run keeps the turns of its first scopes."""
        labelled = self.whole(name)
        turns = sorted(labelled.turns, key=lambda turn: turn.scope)[: self.sized(len(labelled.turns))]
        return with_turns(labelled, shuffled(turns))

    def scifact(self, documents=800):
        """The abstracts that bear on its claims, and others up to a number."""
        labelled = self.labelled("scifact")
        [(scope, memories)] = labelled.memories.items()
        wanted = {id for turn in labelled.turns for id in turn.documents}
        ids = sorted(shuffled(memories), key=lambda id: id not in wanted)
        kept = {id: memories[id] for id in ids[: self.sized(documents, len(wanted))]}
        return labelled._replace(memories={scope: kept})

    def updates(self, name):
        """The scope, the outdated fact and its update, for each pair that the set labels."""
        path = self._folder(name) / "updates.jsonl"
        rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return [(row["scope"], row["old"], row["new"]) for row in rows]

    def facts(self, count):
        """Short texts. Each ends in a number of its own, so none is ever repeated."""
        return [f"{self._draw.choice(self._facts)} {next(self._numbers)}" for _ in range(count)]

    def messages(self, count):
        """Different messages from the chat sets. Past their number, they come again with a suffix."""
        laps = (f"{text} {lap or ''}".strip() for lap in itertools.count() for text in self._messages)
        return list(itertools.islice(laps, count))

    def passages(self, count, words=(60, 160)):
        """Stretches of plain prose, from SciFact or else from the manual."""
        starts = (self._draw.randrange(len(self._words) - words[1]) for _ in range(count))
        return [" ".join(self._words[start : start + self._draw.randint(*words)]) for start in starts]

    @cached_property
    def manual(self):
        return {path.name: path.read_text() for path in sorted(ROOT.glob("docs/*.md"))}

    @cached_property
    def _facts(self):
        scopes = (own for name in (FITTED, HELD_OUT) for own in self.whole(name).memories.values())
        return [memory.text for own in scopes for memory in own.values() if memory.kind == "fact"]

    @cached_property
    def _messages(self):
        return shuffled({turn.message: 0 for name in (FITTED, HELD_OUT) for turn in self.whole(name).turns})

    @cached_property
    def _words(self):
        texts = self.manual.values()
        if self.present("scifact"):
            texts = [each.text for own in self.whole("scifact").memories.values() for each in own.values()]
        return re.findall(r"\w[\w'-]*[.,;]?", " ".join(texts))

    def _folder(self, name):
        return next((folder / name for folder in self._folders if (folder / name).is_dir()), None)


def shuffled(items):
    return random.Random(0).sample([*items], len(items))


def with_turns(labelled, turns):
    """The set with only these turns, and their scopes."""
    return labelled._replace(
        turns=turns, memories={turn.scope: labelled.memories[turn.scope] for turn in turns}
    )


def under(prefix, labelled):
    """The set in scopes of other names, so that several sets can share a deployment."""
    return labelled._replace(
        memories={f"{prefix}/{scope}": own for scope, own in labelled.memories.items()},
        turns=[turn.model_copy(update={"scope": f"{prefix}/{turn.scope}"}) for turn in labelled.turns],
    )


def as_memories(texts, **fields):
    return [{"id": str(n), "text": text} | fields for n, text in enumerate(texts)]
