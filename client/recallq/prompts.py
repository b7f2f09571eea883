"""Facts and skills as a block of text for an assistant's prompt."""

import html
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

from recallq.memories import Fact, Skill

F = TypeVar("F", bound=Fact)

_FACTS = "Facts remembered from earlier, oldest first. Where two disagree, the later one holds."
_SKILLS = "Skills that may help with this message."
_UNDATED = datetime.min.replace(tzinfo=UTC)
# Only what could pass for one of the block's own tags is escaped, so that code in a skill stays as it is.
_OWN_TAG = re.compile(r"<(?=[^\w<]*(?:memories|skill)\b)", re.IGNORECASE)


def render(facts: Sequence[Fact], skills: Sequence[Skill]) -> str:
    """The block, or an empty string if there is nothing to put in it."""
    lines = []
    if facts:
        lines += [_FACTS, *map(_fact, oldest_first(facts))]
    if skills:
        lines += [_SKILLS, *map(_skill, skills)]
    return "\n".join(["<memories>", *lines, "</memories>"]) if lines else ""


def oldest_first(facts: Sequence[F]) -> list[F]:
    return sorted(facts, key=lambda fact: fact.created_at or _UNDATED)


def _fact(fact: Fact) -> str:
    date = fact.created_at.date() if fact.created_at else "undated"
    return f"- [{date}] {_escaped(_one_line(fact.text))}"


def _skill(skill: Skill) -> str:
    text = f"{skill.description.strip()}\n\n{skill.body}".rstrip()
    return f'<skill name="{html.escape(_one_line(skill.name))}">\n{_escaped(text)}\n</skill>'


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _escaped(text: str) -> str:
    return _OWN_TAG.sub("&lt;", text)
