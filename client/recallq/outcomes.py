"""What a worker leaves in Redis for a turn or a search.

An outcome names memories by version alone. It holds no id and no text, so forgetting a memory need not
find the outcomes that mention it: the version just stops resolving.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from recallq.fields import Record
from recallq.results import CandidateScores, WarningCode

_STORED_NAME = "verdicts"  # of `candidates`, in every store format


class StoredCandidate(CandidateScores):
    """A candidate before its version is resolved to a memory. Versions are unique across scopes."""

    version: int
    passage: int | None = None  # its position in the document


class StoredWarning(Record):
    """A warning before its version is resolved to an id."""

    code: WarningCode
    message: str
    version: int | None = None


class Outcome(Record):
    """The result of a job. The selected candidates come best first."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    status: Literal["complete", "partial", "expired", "failed"]
    candidates: list[StoredCandidate] = Field(
        default_factory=list, validation_alias=_STORED_NAME, serialization_alias=_STORED_NAME
    )
    explained: bool = False  # whether these are all the candidates, or only the selected
    answered: bool | None = None  # of a search: whether any selected candidate answers the query
    groups: list[list[int]] = Field(default_factory=list)  # of a request for duplicates: their versions
    pairs_scored: int = 0
    revision: str | None = None
    calibration: str | None = None
    warnings: list[StoredWarning] = Field(default_factory=list)
    timings: dict[str, float] = Field(default_factory=dict)
