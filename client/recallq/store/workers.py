"""What workers report of themselves."""

from pydantic import Field

from recallq.fields import Record
from recallq.store.script import Script
from recallq.store.wakeups import Queue


class Report(Record):
    """What a worker says of itself twice a second. `loaded` and `errors` are keyed by profile id."""

    queue: Queue
    loaded: dict[str, bool]
    lanes: int
    errors: dict[str, str] = Field(default_factory=dict)
    seen: int = 0


class WorkerReports:
    def __init__(self, script: Script) -> None:
        self._script = script

    def report(self, worker: str, report: Report) -> None:
        self._script("workers.report", name=worker, report=report.model_dump())

    def sign_off(self, worker: str) -> None:
        self._script("workers.sign_off", name=worker)

    def ready(self) -> bool:
        return bool(self._script("workers.ready"))
