"""Passage search: cosine and BM25, their fusion, reranking, and the selector."""

from typing import Annotated

from pydantic import Field

from recallq import limits
from recallq.fields import Record


class SearchRule(Record):
    """A profile's `[search]` table."""

    rerank_depth: Annotated[int, Field(ge=1, le=limits.PASSAGES)] = 20
