"""Runs labelled turns through the workers' own selection, and through two plain baselines."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from recallq.fields import Record
from recallq.memories import Document, Fact
from recallq.outcomes import StoredCandidate
from worker.evaluation.figures import Judged
from worker.evaluation.searches import evaluate_search
from worker.evaluation.sets import IndexedScope, LabelledSet, LabelledTurn, index_scopes
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loaded import Loaded
from worker.selection.pipeline import select
from worker.selection.rule import Kind
from worker.selection.shortlist import top

_BASELINE_SHORTLISTS: dict[Kind, int] = {"facts": 24, "skills": 4}
_BASELINE_TOKENS = 128


class Mistake(Record):
    mistake: Literal["miss", "wrong"]
    scope: str
    message: str
    id: str
    text: str
    fate: str
    relevance: float | None


class Run(NamedTuple):
    judged: list[Judged]
    mistakes: list[Mistake]
    warnings: Counter[str]


def run_turns(
    labelled: LabelledSet, loaded: Loaded, *, exhaustive: bool, baselines: bool, advance: Callable[[], None]
) -> Run:
    """`advance` is called after each turn."""
    run, selector = Run([], [], Counter()), loaded.selector
    screen = None if exhaustive else selector.calibration.screen
    for scope in index_scopes(labelled, loaded.embedder):
        for turn in scope.turns:
            request = turn.model_copy(update={"explain": True, "exhaustive": exhaustive})
            started = time.perf_counter()
            outcome, _ = select(request, {turn.scope: scope.index}, selector, None, screen)
            milliseconds = 1000 * (time.perf_counter() - started)
            candidates = {scope.ids[each.version]: each for each in outcome.candidates}
            for kind in turn.kinds:
                rankings = _baselines(turn, kind, scope, loaded) if baselines else None
                judged = _judge(turn, kind, candidates, labelled)
                run.judged.append(judged._replace(milliseconds=milliseconds, baselines=rankings))
                run.mistakes.extend(_mistakes(judged, candidates, labelled))
            run.warnings.update(warning.code for warning in outcome.warnings)
            advance()
    return run


def run_searches(labelled: LabelledSet, loaded: Loaded, lanes: Lanes) -> dict[str, dict[str, float]]:
    """Each stage's metrics on the turns that judge documents."""
    queries = [
        (turn.scope, turn.message, sorted(turn.documents)) for turn in labelled.turns if turn.documents
    ]
    documents = {
        scope: [memory for memory in memories.values() if isinstance(memory, Document)]
        for scope, memories in labelled.memories.items()
    }
    spec = loaded.profile.passage_reranker
    reranker = Reranker(spec, lanes) if spec and queries else loaded.reranker
    return evaluate_search(
        documents, queries, loaded.embedder, reranker, loaded.profile.search, loaded.profile.language
    )


def _judge(
    turn: LabelledTurn, kind: Kind, candidates: dict[str, StoredCandidate], labelled: LabelledSet
) -> Judged:
    memories = labelled.memories[turn.scope]
    own = {id: each for id, each in candidates.items() if isinstance(memories[id], Fact) == (kind == "facts")}
    picked = frozenset(id for id, each in own.items() if each.fate == "selected")
    sensitive = frozenset(id for id in picked if getattr(memories[id], "sensitive", False))
    return Judged(
        turn, kind, frozenset(own), picked, sensitive, sum(each.pairs_scored for each in own.values())
    )


def _mistakes(
    judged: Judged, candidates: dict[str, StoredCandidate], labelled: LabelledSet
) -> Iterator[Mistake]:
    turn = judged.turn
    for id in [*sorted(judged.wanted - judged.picked), *sorted(judged.picked - judged.wanted)]:
        memory, candidate = labelled.memories[turn.scope][id], candidates.get(id)
        yield Mistake(
            mistake="miss" if id in judged.wanted else "wrong",
            scope=turn.scope,
            message=turn.message,
            id=id,
            text=memory.description if memory.kind == "skill" else memory.text,
            fate=candidate.fate if candidate else "not shortlisted",
            relevance=candidate.relevance if candidate else None,
        )


def _baselines(turn: LabelledTurn, kind: Kind, scope: IndexedScope, loaded: Loaded) -> dict[str, list[str]]:
    """The memories nearest to the message, and the same ones in the reranker's order."""
    embedder = loaded.embedder
    message = embedder.tokens.head_and_tail(turn.message, min(_BASELINE_TOKENS, embedder.query_room))
    [vector] = embedder.embed_queries([message])
    hits = top(getattr(scope.index, kind).by_cosine(vector, turn.tags), _BASELINE_SHORTLISTS[kind], message)
    scores = loaded.reranker.score([(message, hit.item.text()) for hit in hits])
    logits = {hit.item.id: score for hit, score in zip(hits, scores, strict=True) if isinstance(score, float)}
    return {"cosine": [hit.item.id for hit in hits], "reranker": sorted(logits, key=lambda id: -logits[id])}
