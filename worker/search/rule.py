"""A profile's `[search]` table. docs/search.md says how the defaults were chosen."""

from typing import Annotated, Literal

from pydantic import Field

from recallq import limits
from recallq.fields import Record

Kind = Literal["document", "fact", "skill"]


class AnswerScores(Record):
    """The least score at which a result answers its query. It holds only for the models it was fitted to.

    A skill scores lower than a passage or a fact, because it describes a task and states no answer.
    """

    statement: float
    skill: float

    def least(self, kind: Kind) -> float:
        return self.skill if kind == "skill" else self.statement


class SearchRule(Record):
    """score = cosine + bm25_weight * BM25 + logit_weight * logit.

    Of each kind, the reranker reads the results within `rerank_margin` of the best, as long as they fit
    `rerank_depth` and `rerank_tokens`. Those more than `window` below the best are not returned.
    """

    bm25_weight: Annotated[float, Field(ge=0)] = 0.5
    logit_weight: Annotated[float, Field(ge=0)] = 0.06
    rerank_margin: Annotated[float, Field(ge=0)] = 0.1
    rerank_depth: Annotated[int, Field(ge=1, le=limits.PASSAGES)] = 20
    rerank_tokens: Annotated[int, Field(ge=1)] = 1000
    window: Annotated[float, Field(gt=0)] = 0.7
    answer: AnswerScores | None = None
