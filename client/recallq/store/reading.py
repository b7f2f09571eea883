"""Resolves a stored outcome to the memories as they are now. What is gone or changed drops out."""

from collections.abc import Iterator
from typing import Any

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
from recallq.store.records import fields_of, kind_of


class Reading:
    def __init__(
        self, status: bytes, milliseconds: int, outcome: bytes | None, named: list[Any], pinned: list[bytes]
    ) -> None:
        self.pending = status == b"pending"
        self.seconds_left = milliseconds / 1000 if self.pending else 0
        self._status, self._milliseconds, self._pinned = status.decode(), milliseconds, pinned
        self._outcome = Outcome.model_validate_json(outcome) if outcome else Outcome(status="complete")
        self._records = {int(version): record for version, record, _, _ in named}
        self._cuts = {(int(version), at): from_json(cut) for version, _, at, cut in named if cut}

    def selection(self, turn_id: str) -> Selection:
        facts = [SelectedFact(**fields_of(record), score=None) for record in self._pinned]
        skills = []
        for verdict, record, _ in self._selected():
            fields: dict[str, Any] = fields_of(record) | {"score": verdict.score}
            if kind_of(record) == "fact":
                facts.append(SelectedFact(**fields))
            else:
                skills.append(SelectedSkill(**fields))
        return Selection(turn_id=turn_id, facts=facts, skills=skills, **self._report())

    def search_result(self) -> SearchResult:
        passages = []
        for verdict, record, cut in self._selected():
            document = fields_of(record)
            passages.append(
                Passage(
                    **cut,
                    document_id=document["id"],
                    title=document.get("title", ""),
                    tags=document.get("tags", ()),
                    metadata=document.get("metadata", {}),
                    score=verdict.relevance or 0,
                )
            )
        return SearchResult(passages=passages, **self._report())

    def _verdicts(self) -> Iterator[tuple[StoredCandidate, bytes, dict[str, Any]]]:
        for verdict in self._outcome.verdicts:
            record = self._records.get(verdict.version)
            cut = {} if verdict.passage is None else self._cuts.get((verdict.version, verdict.passage))
            if record and cut is not None:
                yield verdict, record, cut

    def _selected(self) -> Iterator[tuple[StoredCandidate, bytes, dict[str, Any]]]:
        return (entry for entry in self._verdicts() if entry[0].fate == "selected")

    def _candidates(self) -> Iterator[Candidate]:
        for verdict, record, cut in self._verdicts():
            yield Candidate(
                **verdict.model_dump(exclude={"version", "passage"}),
                id=fields_of(record)["id"],
                kind=kind_of(record),
                start=cut.get("start"),
                end=cut.get("end"),
            )

    def _warnings(self) -> Iterator[ResultWarning]:
        for remark in self._outcome.warnings:
            if remark.version is None:
                yield ResultWarning(code=remark.code, message=remark.message)
            elif record := self._records.get(remark.version):
                yield ResultWarning(
                    code=remark.code, message=remark.message, memory_id=fields_of(record)["id"]
                )

    def _report(self) -> dict[str, Any]:
        outcome = self._outcome
        return {
            "status": self._status,
            "pairs_scored": outcome.pairs_scored,
            "revision": outcome.revision,
            "calibration": outcome.calibration,
            "warnings": list(self._warnings()),
            "timings": {} if self.pending else outcome.timings | {"total": self._milliseconds},
            "explain": list(self._candidates()) if outcome.explained else [],
        }
