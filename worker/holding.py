"""The leases that this process holds."""

from collections.abc import Iterator
from contextlib import contextmanager

from recallq.errors import Unavailable
from recallq.store.leases import Lease, Leases


class Holder:
    def __init__(self, leases: Leases) -> None:
        self._leases = leases
        self._held: set[Lease] = set()
        self._unreleased: dict[Lease, str | None] = {}

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[Lease]:
        """Keep the lease renewed meanwhile. An exception counts against its work; an outage does not."""
        failure = None
        self._held.add(lease)
        try:
            yield lease
        except Exception as error:
            failure = None if isinstance(error, Unavailable) else f"it raised {type(error).__name__}"
            self._unreleased[lease] = failure
            raise
        finally:
            self._held.discard(lease)
            if lease.items:
                self._unreleased[lease] = failure
            self._release()

    def renew(self) -> None:
        for lease in self._held.copy():
            self._leases.renew(lease)
        self._release()

    def _release(self) -> None:
        """A release that Redis missed is sent again, because the lapse would count as a crash."""
        for lease, failure in self._unreleased.copy().items():
            self._leases.release(lease, failure)
            self._unreleased.pop(lease, None)
