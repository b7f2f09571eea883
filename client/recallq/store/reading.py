"""Resolves a stored outcome to the memories as they are now. What is gone or changed drops out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic_core import from_json

from recallq.outcomes import Outcome, StoredCandidate
from recallq.results import (
    Candidate,
    Passage,
    ResultWarning,
    SearchResult,
    SelectedFact,
    SelectedSkill,
    Selection,
)
from recallq.store.records import digest, fields_of, kind_of

S = TypeVar("S", SelectedFact, SelectedSkill)

_DIGEST = len(digest())


class _Resolved(NamedTuple):
    """A candidate with its memory's scope and record, and for a passage its cut."""

    candidate: StoredCandidate
    scope: str
    record: bytes
    cut: dict[str, Any]

    def selected(self, model: type[S]) -> S:
        score, relevance = self.candidate.score, self.candidate.relevance
        return model(**fields_of(self.record), scope=self.scope, score=score, relevance=relevance)

    def passage(self) -> Passage:
        document = fields_of(self.record)
        return Passage(
            **self.cut,
            scope=self.scope,
            document_id=document["id"],
            title=document.get("title", ""),
            tags=document.get("tags", ()),
            metadata=document.get("metadata", {}),
            score=self.candidate.relevance or 0,
        )

    def explained(self) -> Candidate:
        fields = fields_of(self.record) | self.cut
        return Candidate(
            **self.candidate.model_dump(exclude={"version", "passage"}),
            scope=self.scope,
            id=fields["id"],
            kind=kind_of(self.record),
            text=fields.get("text") or fields.get("description", ""),
            start=self.cut.get("start"),
            end=self.cut.get("end"),
        )


class Reading:
    """A job at one moment. The arguments are the reply of `reading.read` in Lua."""

    def __init__(
        self,
        status: bytes,
        milliseconds: int,
        outcome: bytes | None = None,
        scopes: Sequence[bytes] = (),
        named: Sequence[Any] = (),
        pinned: Sequence[Any] = (),
        excluded: bytes = b"",
    ) -> None:
        self.status, self._milliseconds = status.decode(), milliseconds
        self.pending = self.status == "pending"
        self.seconds_left = milliseconds / 1000 if self.pending else 0
        self.outcome = Outcome.model_validate_json(outcome) if outcome else Outcome(status="complete")
        names = {position: name.decode() for position, name in enumerate(scopes, 1)}
        self._memories = {int(version): (names[scope], record) for version, scope, record, _, _ in named}
        self._cuts = {(int(version), at): from_json(cut) for version, _, _, at, cut in named if cut}
        self._pinned = [(names[scope], record) for scope, record in pinned]
        self._excluded = {excluded[at : at + _DIGEST].decode() for at in range(0, len(excluded), _DIGEST)}

    def selection(self, turn_id: str) -> Selection:
        pinned = [
            SelectedFact(**fields_of(record), scope=scope, score=None) for scope, record in self._pinned
        ]
        facts = [fact for fact in pinned if digest(fact.scope, fact.id) not in self._excluded]
        facts += [one.selected(SelectedFact) for one in self._selected("fact")]
        skills = [one.selected(SelectedSkill) for one in self._selected("skill")]
        return Selection(turn_id=turn_id, facts=facts, skills=skills, **self._report())

    def search_result(self) -> SearchResult:
        passages = [one.passage() for one in self._selected("document")]
        facts = [one.selected(SelectedFact) for one in self._selected("fact")]
        skills = [one.selected(SelectedSkill) for one in self._selected("skill")]
        found_nothing = self.status == "complete" and not (passages or facts or skills)
        answered = False if found_nothing else self.outcome.answered
        return SearchResult(
            answered=answered, passages=passages, facts=facts, skills=skills, **self._report()
        )

    def _resolved(self) -> Iterator[_Resolved]:
        for candidate in self.outcome.candidates:
            memory = self._memories.get(candidate.version)
            cut = {} if candidate.passage is None else self._cuts.get((candidate.version, candidate.passage))
            if memory and cut is not None:
                yield _Resolved(candidate, *memory, cut)

    def _selected(self, kind: str) -> Iterator[_Resolved]:
        return (
            one
            for one in self._resolved()
            if one.candidate.fate == "selected" and kind_of(one.record) == kind
        )

    def _warnings(self) -> Iterator[ResultWarning]:
        for warning in self.outcome.warnings:
            if warning.version is None:
                yield ResultWarning(code=warning.code, message=warning.message)
            elif warning.version in self._memories:
                scope, record = self._memories[warning.version]
                memory_id = fields_of(record)["id"]
                yield ResultWarning(
                    code=warning.code, message=warning.message, scope=scope, memory_id=memory_id
                )

    def _report(self) -> dict[str, Any]:
        outcome = self.outcome
        return {
            "status": self.status,
            "pairs_scored": outcome.pairs_scored,
            "revision": outcome.revision,
            "calibration": outcome.calibration,
            "warnings": list(self._warnings()),
            "timings": {} if self.pending else outcome.timings | {"total": self._milliseconds},
            "explain": [one.explained() for one in self._resolved()] if outcome.explained else [],
        }
