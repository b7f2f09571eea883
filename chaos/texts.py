"""Made-up memories and messages. Every sentence carries a marker that no other has, so it can be traced."""

import itertools
import re
from random import Random

from recallq import Document, Fact, Skill

_MARKER = re.compile(r"qz\w+?n\d+x")
_PEOPLE = ("Ana", "Bo", "Cyril", "Dita")
_THINGS = ("green tea", "chess", "night trains", "sourdough", "the violin", "kayaks")


def markers_in(text: object) -> set[str]:
    return set(_MARKER.findall(str(text)))


class Author:
    def __init__(self, name: str, random: Random) -> None:
        self._random = random
        self._markers = (f"qz{name}n{n}x" for n in itertools.count())

    def marker(self) -> str:
        return next(self._markers)

    def sentence(self) -> str:
        return f"{self._random.choice(_PEOPLE)} likes {self._random.choice(_THINGS)} ({self.marker()})."

    def question(self) -> str:
        return f"Who likes {self._random.choice(_THINGS)}? ({self.marker()})"

    def section(self) -> str:
        return f"# {self._random.choice(_THINGS)}\n\n{self.sentence()}\n\n"

    def fact(self, id: str) -> Fact:
        pinned, sensitive = (self._random.random() < 0.15 for _ in range(2))
        return Fact(id=id, text=self.sentence(), pinned=pinned, sensitive=sensitive)

    def skill(self, id: str) -> Skill:
        return Skill(id=id, name=id, description=self.sentence(), examples=(self.question(),))

    def document(self, id: str) -> Document:
        return Document(id=id, title="Notes", text=self.section() + self.section())

    def long_document(self, id: str) -> Document:
        """Takes more than one window, and so more than one commit, yet has little to embed."""
        return Document(id=id, text=self.section() + (" " * 999 + "\n") * 33 + self.section())
