"""What a worker leaves in Redis for a turn or a search.

An outcome names memories by version alone. It holds no id and no text, so forgetting a memory need not
find the outcomes that mention it: the version just stops resolving.
"""

from typing import Literal

from pydantic import Field

from recallq.fields import Record
from recallq.results import CandidateScores, WarningCode


class StoredCandidate(CandidateScores):
    version: int
    passage: int | None = None  # its position in the document


class StoredWarning(Record):
    """A warning before its version is resolved to an id."""

    code: WarningCode
    message: str
    version: int | None = None


class Outcome(Record):
    status: Literal["complete", "partial", "expired", "failed"]
    verdicts: list[StoredCandidate] = Field(default_factory=list)  # the selected ones come best first
    explained: bool = False  # whether the verdicts are all the candidates, or only the selected
    pairs_scored: int = 0
    revision: str | None = None
    calibration: str | None = None
    warnings: list[StoredWarning] = Field(default_factory=list)
    timings: dict[str, float] = Field(default_factory=dict)
