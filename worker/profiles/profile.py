"""Profiles: the models, the query formats and the calibration that belong together."""

import hashlib
import json
from typing import Annotated, Any, Self

from pydantic import model_validator

from recallq.fields import Filled, Name, Record
from worker.index.terms import Language
from worker.models.specs import EmbedderSpec, RerankerSpec
from worker.profiles.upgrade import upgraded, without_old_keys
from worker.search.rule import SearchRule
from worker.selection.calibration import Calibration
from worker.selection.queries import QueryFormats
from worker.selection.shortlist import ShortlistRule


class Profile(Record):
    name: Annotated[Name, Filled]
    language: Language = "english"
    embedder: EmbedderSpec
    reranker: RerankerSpec
    passage_reranker: RerankerSpec | None = None
    queries: QueryFormats = QueryFormats()
    shortlist: ShortlistRule = ShortlistRule()
    calibration: Calibration = Calibration()
    search: SearchRule = SearchRule()

    @model_validator(mode="before")
    @classmethod
    def _refuse_old_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        table, used = without_old_keys(table)
        if used:
            raise ValueError(
                f"{', '.join(used)}: the window rule is gone. Delete the [queries.focus] and [calibration] "
                "tables, and either extend `lite` or `multilingual`, or run `recallq calibrate` again"
            )
        return table

    @classmethod
    def from_recorded(cls, content: str | bytes) -> Self:
        """Read a profile as any release has recorded it in Redis."""
        return cls.model_validate(upgraded(json.loads(content)))

    @property
    def revision(self) -> str:
        return self.embedder.fingerprint

    @property
    def id(self) -> str:
        """Covers all that affects results, so neither the name nor where the files lie."""
        return _digest(self.traffic_id, self.passage_reranker, self.calibration, self.search)

    @property
    def traffic_id(self) -> str:
        """Covers all that a turn's evidence depends on, so new thresholds or a new screen keep it."""
        return _digest(self.embedder, self.reranker, self.queries, self.shortlist, self.language)


def misfit(profile: Profile) -> str | None:
    """Why a resolved profile's calibration does not belong to its models, if it does not."""
    calibration = profile.calibration
    if calibration.reranker != profile.reranker.fingerprint:
        return (
            f"its reranker is {profile.reranker.fingerprint}, "
            f"but calibration.reranker is {calibration.reranker or 'not set'}"
        )
    if calibration.uses_cosines and calibration.revision != profile.revision:
        return (
            f"its calibration uses cosines and its revision is {profile.revision}, "
            f"but calibration.revision is {calibration.revision or 'not set'}"
        )
    return None


def _digest(*parts: Record | str | None) -> str:
    def identify(part: Record) -> object:
        return part.fingerprint if isinstance(part, EmbedderSpec | RerankerSpec) else part.model_dump_json()

    return hashlib.sha256(json.dumps(parts, default=identify, sort_keys=True).encode()).hexdigest()[:12]
