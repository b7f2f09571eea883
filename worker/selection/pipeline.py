"""A turn, from its text to its outcome: judge the candidates, pick among them, and report."""

import math
from collections.abc import Iterator, Mapping, Sequence

from recallq.outcomes import Outcome, StoredCandidate, StoredWarning
from recallq.requests import Turn
from worker.models.embedder import Embedder
from worker.models.lanes import OutOfTime
from worker.selection import by_logit, by_relevance
from worker.selection.judging import Judging, NoVector
from worker.selection.memory_index import MemoryIndex
from worker.selection.picking import FactPicker, pick_skills
from worker.selection.relevance import probability
from worker.selection.rule import KINDS, Kind
from worker.selection.screen import Evidence, Screen
from worker.selection.selector import Selector
from worker.selection.shortlist import Candidate

Shortlists = Mapping[Kind, by_relevance.Measured | by_logit.Shortlist]

_LATE = StoredWarning(code="deadline", message="The deadline came before every candidate was scored.")
_NO_VECTOR = StoredWarning(code="invalid_vector", message="The embedder gave no usable vector for the query.")


def select(
    turn: Turn,
    indexes: Mapping[str, MemoryIndex],
    selector: Selector,
    deadline: float | None,
    screen: Screen | None = None,
) -> tuple[Outcome, Evidence | None]:
    """Choose the facts and skills for a turn, among the indexes of its scopes, which are keyed by name.

    Under logit thresholds, a turn that is scored without a screen also yields evidence for fitting one.
    """
    judging = Judging(turn, MemoryIndex.joined(indexes.values()), selector, deadline)
    calibration = selector.calibration
    try:
        shortlists = measure(judging, screen)
        judged = {kind: own.judge(getattr(calibration, kind)) for kind, own in shortlists.items()}
    except OutOfTime:
        return Outcome(status="expired", warnings=[_LATE]), None
    except NoVector:
        return Outcome(status="failed", warnings=[_NO_VECTOR]), None

    candidates: list[Candidate] = []
    if facts := judged.get("facts"):
        picker = FactPicker(facts, selector)
        excluded = _excluded(facts, turn, indexes)
        candidates += picker.pick(turn, calibration.facts.limit, excluded)
    if skills := judged.get("skills"):
        candidates += pick_skills(skills, turn, calibration.skills.limit, _excluded(skills, turn, indexes))

    reported = [each for each in candidates if turn.explain or each.fate == "selected"]
    judged_any = calibration.is_fitted or judging.pairs_scored
    outcome = Outcome(
        status="complete" if not judging.late else "partial" if judged_any else "expired",
        candidates=[_stored(each, fitted=calibration.is_fitted) for each in reported],
        pairs_scored=judging.pairs_scored,
        warnings=[*judging.warnings, *_shortened(candidates, selector.embedder), *[_LATE] * judging.late],
        timings=judging.timings,
    )
    return outcome, None if screen else _evidence(shortlists)


def measure(judging: Judging, screen: Screen | None) -> Shortlists:
    """All the work of the models. Raises `OutOfTime` and `NoVector`."""
    kinds = [kind for kind in KINDS if len(getattr(judging.index, kind)) and judging.turn.message.strip()]
    if not kinds:
        return {}
    if judging.selector.calibration.is_fitted:
        return by_relevance.measure(judging, kinds)
    return by_logit.measure(judging, kinds, screen)


def _excluded(candidates: Sequence[Candidate], turn: Turn, indexes: Mapping[str, MemoryIndex]) -> set[int]:
    named = turn.excluded(next(iter(indexes)))
    return {
        candidate.version
        for name, index in (indexes.items() if named else ())
        for candidate in candidates
        if (name, candidate.entry.id) in named and candidate.version in index
    }


def _stored(candidate: Candidate, *, fitted: bool) -> StoredCandidate:
    shown = probability if fitted else float
    return StoredCandidate(
        version=candidate.version,
        fate=candidate.fate,
        dense_rank=candidate.dense_rank,
        lexical_rank=candidate.lexical_rank,
        cosine=candidate.cosine,
        score=candidate.logit,
        relevance=shown(candidate.strength) if candidate.strength > -math.inf else None,
        threshold=shown(candidate.bar),
        pairs_scored=candidate.pairs_scored,
        pairs_skipped=candidate.pairs_skipped,
    )


def _shortened(candidates: Sequence[Candidate], embedder: Embedder) -> Iterator[StoredWarning]:
    room = embedder.passage_room
    for candidate in candidates:
        # A token is at least a byte, so most texts need no counting.
        long = (text for text in candidate.entry.texts if len(text.encode()) >= room)
        if any(len(embedder.tokens.head(text, room + 1)) > room for text in long):
            message = f"The embedder read only this memory's first {room} tokens."
            yield StoredWarning(code="memory_shortened", message=message, version=candidate.version)


def _evidence(shortlists: Shortlists) -> Evidence | None:
    """None unless every pair has a logit."""
    scored = {kind: own.scored() for kind, own in shortlists.items() if isinstance(own, by_logit.Shortlist)}
    return Evidence.model_validate(scored) if scored and all(scored.values()) else None
