"""The sweep: expiring jobs and memories, ending lapsed leases, and finishing what others left undone."""

from recallq.store.script import Script
from recallq.store.wakeups import Wakeups


def sweep(script: Script, wakeups: Wakeups) -> bool:
    more, unclaimed = script("sweep.sweep")
    for queue in set(unclaimed):
        wakeups.send(queue.decode(), unless_waiting=1)
    return bool(more)
