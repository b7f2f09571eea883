"""What a backend gets back from a turn or a search."""

from typing import Literal

from pydantic import Field, JsonValue

from recallq import prompts
from recallq.fields import Record
from recallq.memories import Fact, Skill

Status = Literal["pending", "complete", "partial", "expired", "failed"]

Fate = Literal[
    "selected",
    "below_threshold",
    "outside_window",  # passed its threshold, but too far below the best
    "duplicate",  # says nearly the same as a selected fact
    "excluded",  # named in `exclude`
    "over_limit",  # passed, but there was no room left
    "screened",  # not scored, because it was unlikely to pass
    "rejected",  # the pair was too long, or its logit not finite
    "unscored",  # the deadline came first
]

WarningCode = Literal[
    "message_shortened",
    "history_shortened",
    "memory_shortened",
    "pair_too_long",
    "over_budget",
    "invalid_score",
    "invalid_vector",
    "backlog",
    "parked",
    "deadline",
    "error",
]

_SCORE = "The reranker's raw logit; None if it was selected without one, as a pinned fact is."
_RELEVANCE = "What the results are ranked by, higher being better; None for a pinned fact."


class ResultWarning(Record):
    """One warning. `code` is stable; `scope` and `memory_id` name the memory concerned, if there is one."""

    code: WarningCode
    message: str
    scope: str | None = None
    memory_id: str | None = None


class CandidateScores(Record):
    """How one candidate fared. `relevance` is the value that was compared with `threshold`."""

    fate: Fate
    dense_rank: int | None = None
    lexical_rank: int | None = None
    cosine: float | None = None
    score: float | None = None
    relevance: float | None = None
    threshold: float | None = None
    pairs_scored: int = 0
    pairs_skipped: int = 0


class Candidate(CandidateScores):
    """An entry of `explain`.

    `text` is a fact's text, a skill's description or a passage. `start` and `end` locate a passage.
    """

    scope: str
    id: str
    kind: Literal["fact", "skill", "document"]
    text: str
    start: int | None = None
    end: int | None = None


class SelectedFact(Fact):
    """A fact as it is stored, with the scope that holds it and how well it fits."""

    scope: str
    score: float | None = Field(description=_SCORE)
    relevance: float | None = Field(default=None, description=_RELEVANCE)


class SelectedSkill(Skill):
    """A skill as it is stored, with the scope that holds it and how well it fits."""

    scope: str
    score: float | None = Field(description=_SCORE)
    relevance: float | None = Field(default=None, description=_RELEVANCE)


class Passage(Record):
    """A span of a document: `text == document.text[start:end]`."""

    scope: str
    document_id: str
    title: str
    headings: tuple[str, ...]
    table_header: str = Field(default="", description="The header row of a table that the passage continues.")
    text: str
    start: int
    end: int
    score: float
    tags: tuple[str, ...]
    metadata: dict[str, JsonValue]


class _Result(Record):
    status: Status
    pairs_scored: int = 0
    revision: str | None = None
    calibration: str | None = None
    warnings: list[ResultWarning] = Field(default_factory=list)
    timings: dict[str, float] = Field(default_factory=dict, description="Milliseconds by stage.")
    explain: list[Candidate] = Field(default_factory=list)


class Selection(_Result):
    """The facts and skills chosen for a turn: pinned facts, then the rest, best first."""

    turn_id: str
    facts: list[SelectedFact] = Field(default_factory=list)
    skills: list[SelectedSkill] = Field(default_factory=list)

    def prompt(self) -> str:
        """The facts and skills as one block of text for a prompt, or "" if there are none.

        Each fact is one line with its date, oldest first. Each skill has its name, description and body.
        No memory's text can close the block or pass for another entry.
        """
        return prompts.render(self.facts, self.skills)


class SearchResult(_Result):
    """The passages, facts and skills found for a query, each best first."""

    answered: bool | None = Field(
        default=None,
        description="False if no result answers the query: they are only the nearest. None if not judged.",
    )
    passages: list[Passage] = Field(default_factory=list)
    facts: list[SelectedFact] = Field(default_factory=list)
    skills: list[SelectedSkill] = Field(default_factory=list)
