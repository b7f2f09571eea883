"""The leases that this process holds."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from recallq.errors import Unavailable
from recallq.store.leases import Lease, Leases

_STALLED_SECONDS = 60


class LeaseKeeper:
    def __init__(self, leases: Leases) -> None:
        self._leases = leases
        self._held: dict[Lease, float] = {}  # since when
        self._unreleased: dict[Lease, str | None] = {}

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[Lease]:
        """Keep the lease renewed meanwhile. An exception counts against its work; an outage does not."""
        failure = None
        self._held[lease] = time.monotonic()
        try:
            yield lease
        except Exception as error:
            failure = None if isinstance(error, Unavailable) else f"it raised {type(error).__name__}"
            self._unreleased[lease] = failure
            raise
        finally:
            del self._held[lease]
            if lease.items:
                self._unreleased[lease] = failure
            self._release()

    def renew(self, advanced_at: float) -> None:
        """Embedding has no deadline, so a slice whose passes have stalled is handed to other workers."""
        for lease, since in self._held.copy().items():
            if lease.generation and time.monotonic() - max(since, advanced_at) > _STALLED_SECONDS:
                self._leases.release(lease)
            else:
                self._leases.renew(lease)
        self._release()

    def _release(self) -> None:
        """A release that Redis missed is sent again, because the lapse would count as a crash."""
        for lease, failure in self._unreleased.copy().items():
            self._leases.release(lease, failure)
            self._unreleased.pop(lease, None)
