"""What workers report of themselves, and whether they would answer a turn."""

from pydantic import Field

from recallq.errors import Unavailable
from recallq.fields import Record
from recallq.store.script import Script
from recallq.store.wakeups import Queue


class Report(Record):
    """What a worker says of itself twice a second. `loaded` and `errors` are keyed by profile id."""

    queue: Queue
    loaded: dict[str, bool]
    listening: bool = True  # whether wake-ups reach it
    lanes: int
    precision: str = ""
    errors: dict[str, str] = Field(default_factory=dict)
    seen: int = 0


class WorkerReports:
    def __init__(self, script: Script, max_waiting: int) -> None:
        self._script, self._max_waiting = script, max_waiting

    def report(self, worker: str, report: Report) -> None:
        self._script("workers.report", name=worker, report=report.model_dump())

    def sign_off(self, worker: str) -> None:
        self._script("workers.sign_off", name=worker)

    def ready(self) -> bool:
        return not self.why_not_ready()

    def why_not_ready(self) -> str:
        """What would keep a turn from being answered now, or "" if nothing would."""
        if reason := self._script("workers.why_not_ready", max_waiting=self._max_waiting):
            return str(reason, "utf-8")
        try:
            self._script("workers.why_not_ready", max_waiting=self._max_waiting, needs_room=True)
        except Unavailable as refusal:  # Redis has just answered, so it is full.
            return str(refusal)
        return ""
