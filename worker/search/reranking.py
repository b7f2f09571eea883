"""Spending the reranker on the matches whose order is in doubt."""

from collections.abc import Iterator, Sequence

from recallq.outcomes import StoredWarning
from recallq.requests import Search
from worker.models.embedder import Embedder
from worker.models.reranker import Reranker
from worker.search.matches import Match
from worker.search.passages import with_context
from worker.search.rule import SearchRule

_QUERY_TOKENS = 256  # The most that the reranker reads; it reads them again for every match.
_MEMORY_TOKENS = 256  # of a fact or a skill; a passage was cut to fit

LATE = StoredWarning(code="deadline", message="The deadline came before the results were reranked.")
SHORTENED = StoredWarning(code="message_shortened", message="The models read only the query's head and tail.")
_LONG_MEMORY = StoredWarning(
    code="memory_shortened", message="The reranker read only this memory's head and tail."
)
_REJECTIONS = {
    "too_long": StoredWarning(
        code="pair_too_long", message="A result and the query are too long for the reranker."
    ),
    "not_finite": StoredWarning(code="invalid_score", message="The reranker gave a result no finite score."),
}


def rerank(
    rankings: Sequence[list[Match]],
    search: Search,
    embedder: Embedder,
    reranker: Reranker,
    rule: SearchRule,
    deadline: float | None,
) -> list[StoredWarning]:
    """Give the leading matches of each ranking their logits, and return the warnings."""
    tokens, room = reranker.tokens, reranker.spec.max_tokens
    query = tokens.head_and_tail(search.query, min(room // 4, _QUERY_TOKENS))
    warnings = [] if query == search.query else [SHORTENED]

    def text_of(match: Match) -> str:
        if match.passage is None:
            return tokens.head_and_tail(match.text, min(room // 2, _MEMORY_TOKENS))
        return with_context(match.context, match.text, embedder)

    def contenders(matches: list[Match]) -> Iterator[tuple[Match, str]]:
        """The best is always among them: its logit also tells whether the query is answered."""
        spent = 0
        for place, match in enumerate(matches):
            text = text_of(match)
            spent += tokens.count(query) + tokens.count(text)
            is_close = match.relevance >= matches[0].relevance - rule.rerank_margin
            fits = place < rule.rerank_depth and spent <= rule.rerank_tokens
            if place and not (search.exhaustive or (is_close and fits)):
                return
            yield match, text

    chosen = [pair for matches in rankings for pair in contenders(matches)]
    scores = reranker.score([(query, text) for _, text in chosen], deadline)
    for (match, text), score in zip(chosen, scores, strict=True):
        if isinstance(score, float):
            match.logit = score
        elif score == "out_of_time":
            warnings.append(LATE)
        else:
            match.fate = "rejected"
            warnings.append(_REJECTIONS[score].model_copy(update={"version": match.version}))
        if match.passage is None and text != match.text:
            warnings.append(_LONG_MEMORY.model_copy(update={"version": match.version}))
    return warnings
