"""A search: match each kind by cosine and BM25, rerank the close calls, and choose what to return."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from recallq.outcomes import Outcome, StoredWarning
from recallq.requests import Search
from worker.index.terms import Language
from worker.index.vectors import Vectors
from worker.models.embedder import Embedder
from worker.models.lanes import OutOfTime
from worker.models.reranker import Reranker
from worker.search.matches import FoundMemory, Match, of_memories, of_passages
from worker.search.passage_index import PassageIndex, rankings
from worker.search.reranking import LATE, SHORTENED, rerank
from worker.search.rule import AnswerScores, Kind, SearchRule

FindMemories = Callable[[str, Vectors], Iterable[FoundMemory]]

_NO_VECTOR = StoredWarning(
    code="invalid_vector", message="The query got no usable vector, so BM25 searched alone."
)
_NO_ROOM = StoredWarning(code="over_budget", message="The best passage alone is longer than max_tokens.")


def find(
    search: Search,
    passages: Sequence[PassageIndex],
    memories: FindMemories,
    embedder: Embedder,
    reranker: Reranker,
    rule: SearchRule,
    deadline: float | None,
    language: Language = "english",
) -> Outcome:
    """Search some scopes as one. `memories` gives their facts and skills for a query and its vector.

    The candidates of each kind come best first.
    """
    if not search.query.strip():
        return Outcome(status="complete", answered=False)

    started = time.perf_counter()
    query = embedder.tokens.head_and_tail(search.query, embedder.query_room)
    warnings = [] if query == search.query else [SHORTENED]
    try:
        [vector] = embedder.embed_queries([query], deadline)
    except OutOfTime:
        return Outcome(status="expired", warnings=[LATE])
    warnings += [] if np.isfinite(vector).all() else [_NO_VECTOR]

    embedded = time.perf_counter()
    by_kind = _match(search, vector, passages, memories, rule, language)

    matched = time.perf_counter()
    if search.rerank and by_kind:
        warnings += rerank(list(by_kind.values()), search, embedder, reranker, rule, deadline)

    reranked = time.perf_counter()
    for matches in by_kind.values():
        _choose(matches, search.limit, rule)
    if search.max_tokens and "document" in by_kind:
        warnings += _fit_passages(by_kind["document"], search.max_tokens, embedder)
    is_whole = LATE not in warnings and _NO_VECTOR not in warnings
    answered = _judge(by_kind, rule.answer if search.rerank and is_whole else None)
    every = [match for matches in by_kind.values() for match in matches]
    return Outcome(
        status="complete" if is_whole else "partial",
        candidates=[match.stored() for match in every if search.explain or match.fate == "selected"],
        answered=answered,
        pairs_scored=sum(match.logit is not None for match in every),
        warnings=list(dict.fromkeys(warnings)),
        timings={
            "embed": 1000 * (embedded - started),
            "shortlist": 1000 * (matched - embedded),
            "rerank": 1000 * (reranked - matched),
        },
    )


def _match(
    search: Search,
    vector: Vectors,
    passages: Sequence[PassageIndex],
    memories: FindMemories,
    rule: SearchRule,
    language: Language,
) -> dict[Kind, list[Match]]:
    """The matches of each kind that has any, best first."""
    found = [] if set(search.kinds) == {"document"} else memories(search.query, vector)
    allowed = [one for one in found if search.unrestricted or not (one.sensitive or one.manual)]
    by_kind: dict[Kind, list[Match]] = {}
    for kind in search.kinds:
        if kind != "document":
            by_kind[kind] = of_memories((one for one in allowed if one.kind == kind), rule)
        elif passages:
            by_kind[kind] = of_passages(
                *rankings(passages, search.query, vector, search.tags, language), rule
            )
    return {kind: matches for kind, matches in by_kind.items() if matches}


def _choose(matches: list[Match], limit: int, rule: SearchRule) -> None:
    """Add the logits, sort, and select the best down to the window's end or the limit."""
    # A match without a logit takes the lowest, and so stays behind those that were ahead of it.
    lowest = min((match.logit for match in matches if match.logit is not None), default=0)
    best = next((match for match in matches if match.fate is None), matches[0])
    threshold = best.relevance + rule.logit_weight * lowest - rule.window
    for match in matches:
        match.relevance += rule.logit_weight * (lowest if match.logit is None else match.logit)
        match.threshold = threshold
    matches.sort(key=lambda match: (match.fate is not None, -match.relevance))
    for place, match in enumerate(matches):
        if match.fate is None and match.relevance < threshold:
            match.fate = "outside_window"
        elif match.fate is None:
            match.fate = "selected" if place < limit else "over_limit"


def _fit_passages(matches: list[Match], max_tokens: int, embedder: Embedder) -> list[StoredWarning]:
    spent = 0
    for match in _selected(matches):
        spent += embedder.tokens.count(match.text) + embedder.tokens.count(match.table_header)
        if spent > max_tokens:
            match.fate = "over_limit"
    return [_NO_ROOM] if matches[0].fate == "over_limit" else []


def _judge(by_kind: dict[Kind, list[Match]], scores: AnswerScores | None) -> bool | None:
    """Whether any result answers. If a passage or a fact does, facts or skills that all fail to are left out.

    A skill that is on the subject hides nothing: "which flat do I rent?" is not answered by `find-flats`.
    """
    selected = {kind: _selected(matches) for kind, matches in by_kind.items()}
    if not any(selected.values()):
        return False
    if scores is None:
        return None
    answering = [kind for kind, best in selected.items() if best and best[0].relevance >= scores.least(kind)]
    for kind in selected.keys() - {"document", *answering} if set(answering) - {"skill"} else ():
        for match in selected[kind]:
            match.fate, match.threshold = "below_threshold", scores.least(kind)
    return bool(answering)


def _selected(matches: list[Match]) -> list[Match]:
    return [match for match in matches if match.fate == "selected"]
