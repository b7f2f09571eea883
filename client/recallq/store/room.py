"""Whether Redis has room for more than turns. lua/room.lua gives the share at which each purpose stops."""

from typing import Literal

from recallq.store.script import Script

Purpose = Literal["write", "bulk_write", "embed", "bulk"]


class Room:
    def __init__(self, script: Script) -> None:
        self._script = script

    def has(self, purpose: Purpose) -> bool:
        return bool(self._script("room.has", purpose=purpose))

    def spare_bytes(self, purpose: Purpose) -> int | None:
        """Of `maxmemory`, or else of the machine's memory. None if Redis tells neither."""
        spare: int | None = self._script("room.spare_bytes", purpose=purpose)
        return spare
