"""The parts of a profile, and the running models, that selection needs."""

from typing import NamedTuple

from worker.index.terms import Language
from worker.models.embedder import Embedder
from worker.models.reranker import Reranker
from worker.selection.calibration import Calibration
from worker.selection.queries import QueryFormats
from worker.selection.shortlist import ShortlistRule


class Selector(NamedTuple):
    embedder: Embedder
    reranker: Reranker
    language: Language
    queries: QueryFormats
    shortlist: ShortlistRule
    calibration: Calibration
