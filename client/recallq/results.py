"""What a backend gets back from a turn or a search."""

from typing import Literal

from pydantic import Field, JsonValue

from recallq.fields import Record
from recallq.memories import Fact, Skill

Status = Literal["pending", "complete", "partial", "expired", "failed"]

Fate = Literal[
    "selected",
    "below_threshold",
    "outside_window",  # passed its threshold, but too far below the best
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


class ResultWarning(Record):
    """One warning. `code` is stable; `memory_id` names the memory concerned, if there is one."""

    code: WarningCode
    message: str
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
    """An entry of `explain`. `start` and `end` locate a passage in its document."""

    id: str
    kind: Literal["fact", "skill", "document"]
    start: int | None = None
    end: int | None = None


class SelectedFact(Fact):
    score: float | None = Field(description="The reranker's raw logit; None if the fact is pinned.")


class SelectedSkill(Skill):
    score: float


class Passage(Record):
    """A span of a document: `text == document.text[start:end]`."""

    document_id: str
    title: str
    headings: tuple[str, ...]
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


class SearchResult(_Result):
    """The passages found for a query, best first."""

    passages: list[Passage] = Field(default_factory=list)
