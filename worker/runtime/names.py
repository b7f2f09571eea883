"""A worker's name: `queue@host.pid`."""

import os
import socket
from typing import NamedTuple, Self, cast

from recallq.store.wakeups import Queue


class WorkerName(NamedTuple):
    queue: Queue
    host: str
    pid: int  # of the parent, which outlives its children

    @classmethod
    def own(cls, queue: Queue) -> Self:
        return cls(queue, socket.gethostname(), os.getpid())

    @classmethod
    def parse(cls, name: str) -> Self:
        queue, _, place = name.partition("@")
        host, _, pid = place.rpartition(".")
        return cls(cast(Queue, queue), host, int(pid))

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname()

    def __str__(self) -> str:
        return f"{self.queue}@{self.host}.{self.pid}"
