"""A profile together with its running models."""

from typing import NamedTuple

from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.profile import Profile
from worker.selection.selector import Selector


class Loaded(NamedTuple):
    profile: Profile
    embedder: Embedder
    reranker: Reranker

    @property
    def selector(self) -> Selector:
        profile = self.profile
        return Selector(
            self.embedder,
            self.reranker,
            profile.language,
            profile.queries,
            profile.shortlist,
            profile.calibration,
        )


def load_models(profile: Profile, lanes: Lanes) -> Loaded:
    return Loaded(profile, Embedder(profile.embedder, lanes), Reranker(profile.reranker, lanes))
