"""A quiet scope's turns beside each load in loads.py. They come from a process of their own."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import httpx
import numpy as np

from benchmarks import loads
from benchmarks.bench import deployed, load, timed
from benchmarks.data import as_memories
from benchmarks.report import at_most, table
from recallq import Client
from recallq.errors import RecallqError
from tests.support.serving import AUTHORISED, serving

QUIET = "quiet"
MOST_DELAY_MS = 250


def send_turns(redis_url, http_url, messages, started, stop):
    """One turn after another, 20 ms apart. Gives each one's milliseconds, and whether it was complete."""
    with Client(redis_url) as client, httpx.Client(headers=AUTHORISED, timeout=60) as http:

        def is_complete(message):
            if http_url:
                reply = http.post(f"{http_url}/v1/select", json={"scope": QUIET, "message": message})
                return reply.json().get("status") == "complete"
            try:
                return client.select(QUIET, message).status == "complete"
            except RecallqError:
                return False

        is_complete("Connect, and load the index")
        started.set()
        turns = []
        for message in messages:
            turns.append(timed(is_complete, message))
            time.sleep(0.02)
            if stop.is_set():
                break
        return turns


def beside(steps, send, manager):
    """The load's name, what came of it, and the quiet turns meanwhile."""
    name, started, stop = next(steps), manager.Event(), manager.Event()
    turns = send(started, stop)
    try:
        assert started.wait(120), turns.exception(0)
        outcome = next(steps)
    finally:
        stop.set()
    return name, outcome, turns.result()


def run(data):
    rows, idle, spawn = [], None, multiprocessing.get_context("spawn")
    with (
        deployed("embed", "rerank", "bulk", log_level="warning") as deployment,
        serving(deployment.url) as api,
        spawn.Manager() as manager,
        ProcessPoolExecutor(1, spawn) as quiet,
    ):
        deployment.http, client = api.url, deployment.client
        load(client, {QUIET: as_memories(data.facts(70))})
        for each in loads.LOADS:
            http_url = api.url if each is loads.large_http_body else None
            send = partial(quiet.submit, send_turns, deployment.url, http_url, data.messages(5000))
            name, outcome, turns = beside(each(deployment, data), send, manager)
            p50, p99, longest = np.percentile([took for took, _ in turns], [50, 99, 100])
            idle = idle or p99
            rows.append(
                {
                    "Load": name,
                    "Quiet turns": len(turns),
                    "Failed": sum(not is_complete for _, is_complete in turns),
                    "p50 ms": p50,
                    "p99 ms": at_most(p99, idle + MOST_DELAY_MS, "{:,.0f}"),
                    "Longest": longest,
                    "The loud scope": outcome,
                }
            )
            for scope in [scope for scope in client.scopes() if scope.startswith(loads.LOUD)]:
                client.erase(scope)
            while deployment.store.sweep():
                pass
    table(f"The target is the p99 with no load, and {MOST_DELAY_MS} ms.", rows)
