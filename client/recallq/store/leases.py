"""Leases: a worker's short, renewable hold on the work that it has claimed."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from recallq.store.script import Script
from recallq.store.wakeups import Queue


@dataclass(eq=False)
class Lease:
    """Made before the claim, so that a claim whose reply is lost can still be released."""

    queue: Queue
    generation: str | None = None  # Embedding queues exist once for each live revision.
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    items: list[tuple[str, str]] = field(default_factory=list)

    @property
    def fence(self) -> dict[str, Any]:
        queue = self.queue if self.generation is None else f"r:{self.generation}:{self.queue}"
        return {"queue": queue, "token": self.token}


class Leases:
    def __init__(self, script: Script) -> None:
        self._script = script

    def renew(self, lease: Lease) -> None:
        self._script("leases.renew", **lease.fence)

    def release(self, lease: Lease, failure: str | None = None) -> None:
        """Requeue what was not committed. A `failure` counts against that work, which then goes alone."""
        self._script("leases.release", **lease.fence, items=lease.items, failure=failure)
