"""One run: traffic in a few scopes, fault after fault, switches throughout, and the checks."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from random import Random
from typing import Any

from chaos.checks import check_erased, check_running, check_settled
from chaos.cluster import Cluster
from chaos.faults import Faults
from chaos.scopes import Scope
from tests.support.rig import Deployment, Server

_SCOPES = 4
_STEP_SECONDS = 0.2


def run(seed: int, count: int) -> dict[str, Any]:
    """Return the run's figures, or raise the first `Violation`."""
    random, struck, started = Random(seed), Counter[str](), time.monotonic()
    with Server() as server, Deployment(server.url) as deployment:
        cluster = Cluster(server, deployment)
        cluster.wait_healthy()
        bait, *busy = scopes = [Scope(deployment.client, f"s{n}", seed) for n in range(_SCOPES + 1)]
        faults = Faults(cluster, bait, Random(f"{seed} faults"))
        with _traffic(busy) as check_traffic:
            for number, fault in enumerate(islice(faults.shuffled(), count), 1):
                print(
                    f"{time.monotonic() - started:5.0f} s  {number}/{count} {fault.__name__}", file=sys.stderr
                )
                cluster.move_switch_on(random)
                fault()
                struck[fault.__name__] += 1
                check_traffic()
                cluster.wait_healthy()
                bait.collect()
                check_running(cluster, scopes)
            cluster.finish_switch(random)
        compared = check_settled(cluster, scopes)
        check_erased(cluster, scopes)
    tally = sum((scope.tally for scope in scopes), cluster.tally + faults.tally)
    return {
        "seed": seed,
        "seconds": round(time.monotonic() - started),
        "faults": struck,
        "counts": dict(sorted(tally.items())) | {"vectors compared": compared},
        "resume_seconds": {
            fault: sorted(round(seconds, 1) for seconds in times)
            for fault, times in faults.resume_seconds.items()
        },
    }


@contextmanager
def _traffic(scopes: Sequence[Scope]) -> Iterator[Callable[[], None]]:
    """Drive each scope from a thread. Yields a function that raises whatever has stopped one of them."""
    stop = threading.Event()

    def drive(scope: Scope) -> None:
        while not stop.wait(_STEP_SECONDS):
            scope.step()

    def check() -> None:
        for driver in drivers:
            if driver.done():
                driver.result()

    with ThreadPoolExecutor(len(scopes)) as pool:
        drivers = [pool.submit(drive, scope) for scope in scopes]
        try:
            yield check
        finally:
            stop.set()
            pool.shutdown()
            check()  # A driver's violation is likelier the cause than whatever then timed out.
