"""Profiles: the models, the query formats and the calibration that belong together."""

import hashlib
import json
from typing import Annotated

from recallq.fields import Filled, Name, Record
from worker.models.specs import EmbedderSpec, RerankerSpec
from worker.search.pipeline import SearchRule
from worker.selection.calibration import Calibration
from worker.selection.queries import QueryFormats
from worker.selection.shortlist import ShortlistRule


class Profile(Record):
    name: Annotated[Name, Filled]
    embedder: EmbedderSpec
    reranker: RerankerSpec
    passage_reranker: RerankerSpec | None = None
    queries: QueryFormats = QueryFormats()
    shortlist: ShortlistRule = ShortlistRule()
    calibration: Calibration = Calibration()
    search: SearchRule = SearchRule()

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
        return _digest(self.embedder, self.reranker, self.queries, self.shortlist, self.calibration.follow_up)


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
