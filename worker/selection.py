"""A turn, from its text to its outcome: embed, shortlist, score, decide."""

import time
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from recallq.outcomes import Outcome, Remark, Verdict
from recallq.requests import Turn
from worker.loaded import Loaded
from worker.models.embedder import Embedder
from worker.models.reranker import Reranker, Unscored
from worker.models.session import OutOfTime
from worker.queries import build_query
from worker.rules import Rule
from worker.screen import Ceiling, Contest, Evidence, Scored
from worker.shortlist import MemoryIndex, Shortlisted

_LATE = Remark(code="deadline", message="The deadline came before every candidate was scored.")
_NO_VECTOR = Remark(code="invalid_vector", message="The embedder gave no usable vector for the query.")


class _Kind:
    """The facts or the skills of one turn: their query, their shortlist, and what the reranker said."""

    def __init__(self, query: str, shortlist: list[Shortlisted], rule: Rule, ceiling: Ceiling | None) -> None:
        self.query = query
        self.shortlist = shortlist
        self.contest = Contest([candidate.signals for candidate in shortlist], rule, ceiling)
        self.scores: list[dict[int, float | Unscored]] = [{} for _ in shortlist]


def select(
    turn: Turn, index: MemoryIndex, loaded: Loaded, deadline: float | None, *, screened: bool
) -> tuple[Outcome, Evidence | None]:
    """Choose a turn's facts and skills. A turn whose every pair was scored also yields evidence."""
    profile, embedder, reranker = loaded
    formats, calibration = profile.queries, profile.calibration
    stamp = {"revision": profile.revision, "calibration": profile.id}
    if not turn.message.strip() or not (index.has_facts or index.has_skills):
        return Outcome(status="complete", **stamp), None

    started = time.perf_counter()
    forms = [formats.facts] * index.has_facts + [formats.skills] * index.has_skills
    queries = {form: build_query(turn, form, formats, embedder, reranker.tokens) for form in forms}
    warnings = [warning for query in queries.values() for warning in query.warnings]
    texts = list(dict.fromkeys(query.embedded for query in queries.values()))
    try:
        vectors = dict(zip(texts, embedder.embed_queries(texts, deadline), strict=True))
    except OutOfTime:
        return Outcome(status="expired", warnings=[_LATE], **stamp), None
    if not np.isfinite(list(vectors.values())).all():
        return Outcome(status="failed", warnings=[_NO_VECTOR], **stamp), None

    embedded = time.perf_counter()
    fact_query, skill_query = (
        queries.get(form, queries[forms[0]]) for form in (formats.facts, formats.skills)
    )
    facts = index.facts(fact_query.scored, vectors[fact_query.embedded], turn.tags, profile.shortlist)
    skills = index.skills(vectors[skill_query.embedded], turn.tags, profile.shortlist)
    warnings += _shortened(facts + skills, embedder)
    kinds = (
        _Kind(fact_query.scored, facts, calibration.facts, None),
        _Kind(skill_query.scored, skills, calibration.skills, None),
    )

    shortlisted = time.perf_counter()
    in_time = _score(kinds, reranker, deadline)
    finished = time.perf_counter()

    warnings += [warning for kind in kinds for warning in _rejected(kind)]
    warnings += [] if in_time else [_LATE]
    scored = sum(isinstance(s, float) for kind in kinds for scores in kind.scores for s in scores.values())
    outcome = Outcome(
        status="complete" if in_time else "partial" if scored else "expired",
        verdicts=[verdict for kind in kinds for verdict in _verdicts(kind, turn.explain)],
        pairs_scored=scored,
        warnings=list(dict.fromkeys(warnings)),
        timings={
            "embed": 1000 * (embedded - started),
            "shortlist": 1000 * (shortlisted - embedded),
            "rerank": 1000 * (finished - shortlisted),
        },
        **stamp,
    )
    if not scored or scored < sum(len(candidate.texts) for candidate in facts + skills):
        return outcome, None
    rows = [
        [
            Scored(c.signals, tuple(s[n] for n in range(len(s))))
            for c, s in zip(k.shortlist, k.scores, strict=True)
        ]
        for k in kinds
    ]
    selected = sum(len(kind.contest.selected()) for kind in kinds)
    return outcome, Evidence(facts=rows[0], skills=rows[1], selected=selected, kept=selected)


def _score(kinds: Sequence[_Kind], reranker: Reranker, deadline: float | None) -> bool:
    """Score round after round, facts and skills taking turns. Return whether all were done in time."""
    while True:
        rounds = [[(kind, *pair) for pair in kind.contest.next_round()] for kind in kinds]
        pairs = [pair for rank in zip_longest(*rounds) for pair in rank if pair]
        if not pairs:
            return True
        scores = reranker.score(
            [(kind.query, kind.shortlist[at].texts[n]) for kind, at, n in pairs], deadline
        )
        for (kind, at, n), score in zip(pairs, scores, strict=True):
            kind.scores[at][n] = score
            if isinstance(score, float):
                kind.contest.record(at, score)
        if "out_of_time" in scores:
            return False


def _verdicts(kind: _Kind, explain: bool) -> Iterator[Verdict]:
    rule, logits = kind.contest.rule, kind.contest.logits
    fates = rule.decide(kind.contest.shortlist, logits)
    for at, scores in enumerate(kind.scores):
        fates.setdefault(
            at, "unscored" if "out_of_time" in scores.values() else "rejected" if scores else "screened"
        )
    for at, fate in fates.items():
        if explain or fate == "selected":
            candidate, logit = kind.shortlist[at], logits.get(at)
            yield Verdict(
                version=candidate.version,
                fate=fate,
                dense_rank=candidate.dense_rank,
                lexical_rank=candidate.lexical_rank,
                cosine=candidate.signals.cosine,
                score=logit,
                relevance=None if logit is None else logit + rule.head_start(candidate.signals),
                threshold=rule.threshold_for(candidate.signals),
                pairs_scored=sum(isinstance(score, float) for score in kind.scores[at].values()),
                pairs_skipped=len(candidate.texts) - len(kind.scores[at]),
            )


def _shortened(shortlist: Sequence[Shortlisted], embedder: Embedder) -> Iterator[Remark]:
    room = embedder.passage_room
    for candidate in shortlist:
        # A token is at least a byte, so most texts need no counting.
        long = (text for text in candidate.texts if len(text.encode()) >= room)
        if any(len(embedder.tokens.head(text, room + 1)) > room for text in long):
            message = f"The embedder read only this memory's first {room} tokens."
            yield Remark(code="memory_shortened", message=message, version=candidate.version)


def _rejected(kind: _Kind) -> Iterator[Remark]:
    for candidate, scores in zip(kind.shortlist, kind.scores, strict=True):
        if "too_long" in scores.values():
            message = "The query and this memory together are longer than the reranker reads."
            yield Remark(code="pair_too_long", message=message, version=candidate.version)
        if "not_finite" in scores.values():
            message = "The reranker gave this memory a score that is not a finite number."
            yield Remark(code="invalid_score", message=message, version=candidate.version)
