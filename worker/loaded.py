"""A profile together with its running models."""

from typing import NamedTuple

from worker.models.embedder import Embedder
from worker.models.reranker import Reranker
from worker.profile import Profile


class Loaded(NamedTuple):
    profile: Profile
    embedder: Embedder
    reranker: Reranker
