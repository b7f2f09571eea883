"""The sweep, workers' reports, the screen's audit, and the status of the whole deployment."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from recallq.fields import Record
from recallq.store.revisions import State
from recallq.store.script import Script
from recallq.store.wakeups import Queue, Wakeups


class Report(Record):
    """What a worker says of itself twice a second. `loaded` and `errors` are keyed by profile id."""

    queue: Queue
    loaded: dict[str, bool]
    lanes: int
    errors: dict[str, str] = Field(default_factory=dict)
    seen: int = 0


class Backlog(Record):
    backlog: int
    oldest_seconds: float


class Audit(Record):
    selected: int = 0
    kept: int = 0
    debt: float = 0
    off: bool = False


class Status(Record):
    state: State
    workers: dict[str, Report]
    queues: dict[Queue, Backlog]
    parked: dict[str, int] = Field(description="By generation.")
    latencies: dict[Queue, Annotated[list[int], BeforeValidator(str.split)]]
    scopes: int
    counts: dict[str, int]
    audit: Audit

    def count(self, name: str) -> int:
        return self.counts.get(name, 0)


class Upkeep:
    def __init__(self, script: Script, wakeups: Wakeups) -> None:
        self._script, self._wakeups = script, wakeups

    def sweep(self) -> bool:
        """Do a page of what is overdue, and wake unclaimed work. Returns whether there is more."""
        more, unclaimed = self._script("sweep")
        for queue in set(unclaimed):
            self._wakeups.send(queue.decode(), unless_waiting=1)
        return bool(more)

    def report(self, worker: str, report: Report) -> None:
        self._script("report", name=worker, report=report.model_dump())

    def sign_off(self, worker: str) -> None:
        self._script("sign_off", name=worker)

    def ready(self) -> bool:
        return bool(self._script("ready"))

    def status(self) -> Status:
        return Status.model_validate_json(self._script("status"))

    def audit(
        self, profile: str, traffic: str, evidence: str, *, selected: int, kept: int, target: float | None
    ) -> bool:
        """Keep an exhaustive turn's numbers. Returns True when they have just switched the screen off."""
        return bool(
            self._script(
                "audit",
                [evidence],
                profile=profile,
                traffic=traffic,
                selected=selected,
                kept=kept,
                target=target,
            )
        )

    def traffic(self, traffic: str) -> Iterator[bytes]:
        """The evidence that exhaustive turns have left, oldest first."""
        after = b"0"
        while page := self._script("traffic", traffic=traffic, after=after.decode()):
            yield from (fields[1] for _, fields in page)
            after = page[-1][0]

    def has_reference(self, reranker: str) -> bool:
        return bool(self._script("has_reference", reranker=reranker))

    def reference_logits(self, reranker: str, logits: str) -> bytes:
        """The logits that were first recorded for this reranker: these, if there were none."""
        return bytes(self._script("reference_logits", [logits], reranker=reranker))
