"""The quality of a profile's selections on labelled turns."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recallq.fields import Record
from recallq.memories import Document, Fact
from recallq.outcomes import Outcome
from worker.evaluation.searches import evaluate_search
from worker.evaluation.sets import IndexedScope, LabelledSet, LabelledTurn, index_scopes
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loaded import Loaded
from worker.selection.pipeline import select
from worker.selection.rule import KINDS, MISS_COST, Kind

_RESAMPLES = 2000


class Judged(NamedTuple):
    """How one kind fared in one turn. Memories are named by id."""

    turn: LabelledTurn
    kind: Kind
    shortlisted: frozenset[str]
    picked: frozenset[str]
    pairs: int
    milliseconds: float | None = None

    @property
    def wanted(self) -> frozenset[str]:
        return getattr(self.turn, self.kind) or frozenset()

    @property
    def cost(self) -> int:
        return MISS_COST * len(self.wanted - self.picked) + len(self.picked - self.wanted)


class Figures(Record):
    """One kind's figures, over all its turns or those of one language or group."""

    kind: Kind
    subset: str
    turns: int
    cost: int
    misses: int
    wrong_picks: int
    turns_with_wrong_pick: int
    recall: float | None
    precision: float | None
    shortlist_recall: float | None
    pairs_a_turn: float
    p50_ms: float | None
    p95_ms: float | None


class Comparison(Record):
    """One kind against a baseline on the same turns. A negative difference favours the profile."""

    kind: Kind
    cost_difference: int
    interval: tuple[float, float]  # 95%, by a paired bootstrap over turns
    kept: float | None  # the share of the baseline's picks that the profile also made


class Run(NamedTuple):
    judged: list[Judged]
    warnings: Counter[str]


def run_turns(labelled: LabelledSet, loaded: Loaded, *, screened: bool, advance: Callable[[], None]) -> Run:
    """Put each turn through the workers' own `select`, and call `advance` after it."""
    run = Run([], Counter())
    for scope in index_scopes(labelled, loaded.embedder):
        for turn in scope.turns:
            explained = turn.model_copy(update={"explain": True})
            started = time.perf_counter()
            outcome, _ = select(explained, scope.index, loaded.selector, None, screened=screened)
            milliseconds = 1000 * (time.perf_counter() - started)
            run.judged.extend(_judge(turn, outcome, milliseconds, scope, labelled))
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
    return evaluate_search(documents, queries, loaded.embedder, reranker, loaded.profile.search)


def tabulate(judged: Sequence[Judged]) -> list[Figures]:
    """Figures for each kind: over all turns, then by language and by group."""
    rows = []
    for kind in KINDS:
        subsets = defaultdict(list)
        for each in judged:
            if each.kind == kind:
                for key in enumerate(("all", each.turn.language, each.turn.group)):
                    subsets[key].append(each)
        named = sorted(key for key in subsets if key[1])
        rows += [figures(kind, str(key[1]), subsets[key]) for key in named]
    return rows


def figures(kind: Kind, subset: str, judged: Sequence[Judged]) -> Figures:
    wanted = sum(len(each.wanted) for each in judged)
    right = sum(len(each.wanted & each.picked) for each in judged)
    wrong = [len(each.picked - each.wanted) for each in judged]
    times = [each.milliseconds for each in judged if each.milliseconds is not None]
    p50, p95 = np.percentile(times, [50, 95]).tolist() if times else (None, None)
    return Figures(
        kind=kind,
        subset=subset,
        turns=len(judged),
        cost=sum(each.cost for each in judged),
        misses=wanted - right,
        wrong_picks=sum(wrong),
        turns_with_wrong_pick=sum(map(bool, wrong)),
        recall=_share(right, wanted),
        precision=_share(right, right + sum(wrong)),
        shortlist_recall=_share(sum(len(each.wanted & each.shortlisted) for each in judged), wanted),
        pairs_a_turn=sum(each.pairs for each in judged) / len(judged),
        p50_ms=p50,
        p95_ms=p95,
    )


def compare(judged: Sequence[Judged], baseline: Sequence[Judged]) -> list[Comparison]:
    comparisons = []
    for kind in KINDS:
        if pairs := [pair for pair in zip(judged, baseline, strict=True) if pair[0].kind == kind]:
            differences = np.array([ours.cost - theirs.cost for ours, theirs in pairs])
            random = np.random.default_rng(0)
            totals = [random.choice(differences, len(differences)).sum() for _ in range(_RESAMPLES)]
            comparisons.append(
                Comparison(
                    kind=kind,
                    cost_difference=int(differences.sum()),
                    interval=np.percentile(totals, [2.5, 97.5]).tolist(),
                    kept=kept(pairs),
                )
            )
    return comparisons


def kept(pairs: Sequence[tuple[Judged, Judged]]) -> float | None:
    """The share of the second picks that are among the first."""
    shared = sum(len(ours.picked & theirs.picked) for ours, theirs in pairs)
    return _share(shared, sum(len(theirs.picked) for _, theirs in pairs))


def _judge(
    turn: LabelledTurn, outcome: Outcome, milliseconds: float, scope: IndexedScope, labelled: LabelledSet
) -> Iterator[Judged]:
    memories = labelled.memories[turn.scope]
    verdicts = {scope.ids[verdict.version]: verdict for verdict in outcome.verdicts}
    for kind in turn.kinds:
        own = {
            id: each for id, each in verdicts.items() if isinstance(memories[id], Fact) == (kind == "facts")
        }
        picked = frozenset(id for id, verdict in own.items() if verdict.fate == "selected")
        pairs = sum(verdict.pairs_scored for verdict in own.values())
        yield Judged(turn, kind, frozenset(own), picked, pairs, milliseconds)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
