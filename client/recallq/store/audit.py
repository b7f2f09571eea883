"""The evidence that turns leave for fitting and auditing a screen, and the rerankers' reference logits."""

from collections.abc import Iterator

from recallq.fields import Record
from recallq.store.script import Script


class Audit(Record):
    selected: int = 0
    kept: int = 0
    debt: float = 0
    off: bool = False


class AuditLog:
    def __init__(self, script: Script) -> None:
        self._script = script

    def record(
        self, profile: str, traffic: str, evidence: str, *, selected: int, kept: int, target: float | None
    ) -> bool:
        """Keep an exhaustive turn's numbers. Returns True when they have just switched the screen off."""
        return bool(
            self._script(
                "audit.record",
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
        while page := self._script("audit.traffic", traffic=traffic, after=after.decode()):
            yield from (fields[1] for _, fields in page)
            after = page[-1][0]

    def has_reference(self, reranker: str) -> bool:
        return bool(self._script("audit.has_reference", reranker=reranker))

    def reference_logits(self, reranker: str, logits: str) -> bytes:
        """The logits that were first recorded for this reranker: these, if there were none."""
        return bytes(self._script("audit.reference_logits", [logits], reranker=reranker))
