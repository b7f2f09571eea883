"""The figures that say how good selections are."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recallq.fields import Record
from worker.evaluation.sets import LabelledTurn
from worker.selection.rule import KINDS, Kind

# In wrong picks. A needless fact costs a line of the prompt, and a needless skill its whole body.
MISS_COSTS: dict[Kind, float] = {"facts": 20, "skills": 5}

_RESAMPLES = 2000


class Judged(NamedTuple):
    """How one kind fared in one turn. Memories are named by id."""

    turn: LabelledTurn
    kind: Kind
    shortlisted: frozenset[str]
    picked: frozenset[str]
    sensitive: frozenset[str]  # of those picked
    pairs: int
    milliseconds: float | None = None
    baselines: dict[str, list[str]] | None = None  # each one's ranking

    @property
    def wanted(self) -> frozenset[str]:
        return getattr(self.turn, self.kind) or frozenset()

    @property
    def found(self) -> int:
        return len(self.wanted & self.picked)

    def cost(self, miss_cost: float | None = None) -> float:
        return (miss_cost or MISS_COSTS[self.kind]) * len(self.wanted - self.picked) + len(
            self.picked - self.wanted
        )


class Figures(Record):
    """One kind's figures, over all its turns or those of one language or group."""

    kind: Kind
    subset: str
    turns: int
    recall: float | None
    picks_a_turn: float
    recall_by_cosine: float | None  # of the nearest memories, as many a turn
    recall_by_reranker: float | None  # of the reranker's best, as many a turn
    precision: float | None
    misses: int
    wrong_picks: int
    turns_with_wrong_pick: int
    turns_with_wrong_sensitive: int
    cost: int
    shortlist_recall: float | None
    pairs_a_turn: float
    p50_ms: float | None
    p95_ms: float | None


class Comparison(Record):
    """One kind against another profile on the same turns. A negative cost difference favours the first."""

    kind: Kind
    cost_difference: int
    interval: tuple[float, float]  # 95%, by a paired bootstrap over turns
    kept: float | None  # the share of the other's picks that the first also made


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
    found = sum(each.found for each in judged)
    picks = sum(len(each.picked) for each in judged)
    times = [each.milliseconds for each in judged if each.milliseconds is not None]
    p50, p95 = np.percentile(times, [50, 95]).tolist() if times else (None, None)
    return Figures(
        kind=kind,
        subset=subset,
        turns=len(judged),
        recall=_share(found, wanted),
        picks_a_turn=picks / len(judged),
        recall_by_cosine=_baseline(judged, "cosine", picks, wanted),
        recall_by_reranker=_baseline(judged, "reranker", picks, wanted),
        precision=_share(found, picks),
        misses=wanted - found,
        wrong_picks=picks - found,
        turns_with_wrong_pick=sum(bool(each.picked - each.wanted) for each in judged),
        turns_with_wrong_sensitive=sum(bool(each.sensitive - each.wanted) for each in judged),
        cost=round(sum(each.cost() for each in judged)),
        shortlist_recall=_share(sum(len(each.wanted & each.shortlisted) for each in judged), wanted),
        pairs_a_turn=sum(each.pairs for each in judged) / len(judged),
        p50_ms=p50,
        p95_ms=p95,
    )


def compare(judged: Sequence[Judged], others: Sequence[Judged]) -> list[Comparison]:
    comparisons = []
    for kind in KINDS:
        if pairs := [pair for pair in zip(judged, others, strict=True) if pair[0].kind == kind]:
            differences = np.array([ours.cost() - theirs.cost() for ours, theirs in pairs])
            random = np.random.default_rng(0)
            totals = [random.choice(differences, len(differences)).sum() for _ in range(_RESAMPLES)]
            shared = sum(len(ours.picked & theirs.picked) for ours, theirs in pairs)
            comparisons.append(
                Comparison(
                    kind=kind,
                    cost_difference=int(differences.sum()),
                    interval=np.percentile(totals, [2.5, 97.5]).tolist(),
                    kept=_share(shared, sum(len(theirs.picked) for _, theirs in pairs)),
                )
            )
    return comparisons


def _baseline(judged: Sequence[Judged], name: str, picks: int, wanted: int) -> float | None:
    """The recall of the first k of each ranking, with k between two whole numbers to make as many picks."""
    rankings = [(each.baselines[name], each.wanted) for each in judged if each.baselines]
    if not rankings:
        return None
    sizes = range(max(len(ranking) for ranking, _ in rankings) + 1)
    taken = [sum(len(ranking[:k]) for ranking, _ in rankings) for k in sizes]
    found = [sum(len(own.intersection(ranking[:k])) for ranking, own in rankings) for k in sizes]
    return _share(float(np.interp(picks, taken, found)), wanted)


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None
