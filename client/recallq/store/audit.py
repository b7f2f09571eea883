"""The evidence that turns leave for fitting and auditing a screen, and the rerankers' reference logits."""

from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict

from recallq.fields import Record
from recallq.store.script import Script


class Audit(Record):
    """How a profile's screen is doing."""

    model_config = ConfigDict(extra="ignore")

    turns: int = 0  # scored in full since a screen last fell short
    selected: int = 0  # recent picks of such turns
    kept: int = 0  # those that the screen would have made too
    off: bool = False
    fitted: str = ""  # as JSON, the screen that workers fitted themselves


class AuditLog:
    def __init__(self, script: Script) -> None:
        self._script = script

    def read(self, profile: str) -> Audit:
        return Audit.model_validate_json(self._script("audit.read", profile=profile))

    def record(
        self, profile: str, traffic: str, evidence: str, *, selected: int, kept: int, target: float
    ) -> Audit:
        """Keep the numbers of a turn that was scored in full, and switch the screen off or on by them."""
        counts: dict[str, Any] = {"selected": selected, "kept": kept, "target": target}
        audit = self._script(
            "audit.record", [evidence], once=True, profile=profile, traffic=traffic, **counts
        )
        return Audit.model_validate_json(audit)

    def apply(self, profile: str, screen: str) -> Audit:
        """Put a screen that a worker has fitted to use."""
        return Audit.model_validate_json(self._script("audit.apply", [screen], profile=profile))

    def latest(self, traffic: str, count: int) -> list[bytes]:
        """The newest evidence."""
        return [fields[1] for _, fields in self._script("audit.latest", traffic=traffic, count=count)]

    def traffic(self, traffic: str) -> Iterator[bytes]:
        """The evidence that exhaustive turns have left, oldest first."""
        after = b"0"
        while page := self._script("audit.traffic", traffic=traffic, after=after.decode()):
            yield from (fields[1] for _, fields in page)
            after = page[-1][0]

    def has_reference(self, reranker: str) -> bool:
        return bool(self._script("audit.has_reference", reranker=reranker))

    def reference_logits(self, reranker: str, logits: str) -> bytes:
        """The logits that were first recorded for this reranker: these, if there were none."""
        return bytes(self._script("audit.reference_logits", [logits], reranker=reranker))
