"""The Redis store. Nothing outside this package knows a key; keys.lua describes the layout."""

from typing import Any

from recallq.settings import Settings
from recallq.store.changes import Changes
from recallq.store.connection import Address, translating_errors
from recallq.store.leases import Leases
from recallq.store.listener import Listener
from recallq.store.memories import Memories
from recallq.store.replies import Replies
from recallq.store.revisions import Revisions
from recallq.store.script import Script
from recallq.store.turns import Turns
from recallq.store.upkeep import Upkeep
from recallq.store.vectors import Vectors
from recallq.store.wakeups import Wakeups


class Store:
    """Connects at first use, and is safe across threads and forks."""

    def __init__(self, settings: Settings) -> None:
        self._redis = Address.parse(settings.store_url).connect()
        self._broker = Address.parse(settings.celery_url).connect() if settings.broker_url else self._redis
        script = Script(self._redis, settings.prefix)
        self.wakeups = Wakeups(self._broker, settings.prefix)
        self.listener = Listener(self._redis, f"{settings.prefix}:finished")
        self.memories = Memories(script)
        self.leases = Leases(script)
        self.vectors = Vectors(script)
        self.changes = Changes(script)
        self.turns = Turns(script, self.wakeups, settings)
        self.replies = Replies(script)
        self.revisions = Revisions(script)
        self.upkeep = Upkeep(script, self.wakeups)

    def server_info(self) -> dict[str, Any]:
        with translating_errors():
            return dict(self._redis.info())

    def broker_info(self) -> dict[str, Any] | None:
        """None unless the broker is separate."""
        with translating_errors("RECALLQ_BROKER_URL"):
            return None if self._broker is self._redis else dict(self._broker.info())

    def close(self) -> None:
        self.listener.close()
        for connection in (self._redis, self._broker):
            connection.connection_pool.disconnect(inuse_connections=False)  # Calls under way may finish.
