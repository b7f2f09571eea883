"""A profile together with its running models."""

from typing import NamedTuple

from worker.models.embedder import Embedder
from worker.models.reranker import Reranker
from worker.models.session import Lanes
from worker.profile import Profile


class Loaded(NamedTuple):
    profile: Profile
    embedder: Embedder
    reranker: Reranker


def load_models(profile: Profile, lanes: Lanes) -> Loaded:
    return Loaded(profile, Embedder(profile.embedder, lanes), Reranker(profile.reranker, lanes))
