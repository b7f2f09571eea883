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

from chaos.bait import Bait
from chaos.checks import check_erased, check_running, check_settled
from chaos.cluster import Cluster
from chaos.failures import Failures
from chaos.loads import Loads
from chaos.network import Network
from chaos.replies import LostReplies, ReplyLoser
from chaos.scopes import Scope
from tests.support.rig import Deployment, Server

Fault = Callable[[], None]

_SCOPES = 3
_STEP_SECONDS = 0.2


def run(seed: int, count: int, only: Sequence[str] = ()) -> dict[str, Any]:
    """Return the run's figures, or raise the first `Violation`."""
    random, struck, started = Random(seed), Counter[str](), time.monotonic()
    with Server() as server, Deployment(server.url) as deployment:
        network = Network(server.socket)
        network.loses = loser = ReplyLoser()
        cluster = Cluster(server, deployment, network)
        cluster.wait_healthy()
        client = cluster.client("backend")
        shared = Scope(client, "shared", seed)
        busy = [shared, *(Scope(client, f"s{n}", seed, shared) for n in range(_SCOPES))]
        caller = Scope(cluster.client("caller"), "caller", seed, shared)
        bait = Bait(cluster, Scope(client, "bait", seed), random)
        scopes = [*busy, caller, bait.scope]
        slow = Failures(cluster, bait, random).round + Loads(cluster, bait, shared, client, random).round
        quick = LostReplies(loser, bait, caller, random).round
        faults = [fault for fault in slow + quick if not only or fault.__name__ in only]
        if unknown := set(only) - {fault.__name__ for fault in faults}:
            sys.exit(f"no fault is called {' or '.join(sorted(unknown))}; docs/chaos.md lists them")
        with _traffic(busy) as check_traffic:
            for number, fault in enumerate(islice(_rounds(faults, Random(seed)), count), 1):
                seconds = time.monotonic() - started
                print(f"seed {seed} {seconds:6.1f} s  {number}/{count} {fault.__name__}", file=sys.stderr)
                if fault in slow:
                    cluster.move_switch_on(random)
                fault()
                struck[fault.__name__] += 1
                check_traffic()
                bait.scope.collect()
                if fault in slow:
                    cluster.wait_healthy()
                    check_running(cluster, scopes)
            cluster.finish_switch(random)
        compared = check_settled(cluster, scopes)
        check_erased(cluster)
    tally = sum((scope.tally for scope in scopes), cluster.tally)
    return {
        "seed": seed,
        "seconds": round(time.monotonic() - started),
        "faults": dict(sorted(struck.items())),
        "replies_lost": dict(sorted(loser.lost.items())),
        "counts": dict(sorted(tally.items())) | {"vectors compared": compared},
        "longest_resume_seconds": {
            fault: round(max(times), 1) for fault, times in bait.resume_seconds.items()
        },
    }


def _rounds(faults: list[Fault], random: Random) -> Iterator[Fault]:
    while True:
        yield from random.sample(faults, len(faults))


@contextmanager
def _traffic(scopes: Sequence[Scope]) -> Iterator[Callable[[], None]]:
    """Drive each scope from a thread. Yields a function that raises whatever has stopped one of them."""
    stop = threading.Event()

    def drive(scope: Scope) -> None:
        took = 0.0
        while not stop.wait(_STEP_SECONDS + min(10 * took, 2)):  # A busy machine gets less traffic.
            started = time.monotonic()
            scope.step()
            took = time.monotonic() - started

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
