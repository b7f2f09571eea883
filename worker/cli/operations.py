"""Commands that show how a deployment is doing."""

import json
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recallq.errors import RecallqError, Unavailable
from worker.cli.console import AsJson, open_store, plain, print_json, table

if TYPE_CHECKING:
    from recallq.store import Store
    from recallq.store.vectors import Parked
    from worker.operations.overview import Overview
    from worker.runtime.findings import Finding

Rows = Iterator[tuple[object, ...]]

_CLEAR_SCREEN = "\x1b[H\x1b[J"
_QUEUE_NUMBERS = ("workers", "backlog", "oldest")


def status(
    watch: Annotated[bool, typer.Option("--watch", help="Repeat every second, until Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the workers, backlogs, latency, revisions and parked work."""
    store = open_store()
    if not watch:
        print_json(_fields(store)) if as_json else print(_text(store))
        return
    with suppress(KeyboardInterrupt):
        while True:
            try:
                frame = json.dumps(_fields(store)) if as_json else _text(store) + "\n"
            except Unavailable as error:  # An outage is what one most wants to watch.
                frame = json.dumps({"ready": False, "error": str(error)}) if as_json else plain(error)
            if not as_json and sys.stdout.isatty():
                frame = _CLEAR_SCREEN + frame
            print(frame, flush=True)
            time.sleep(1)


def retry(as_json: AsJson = False) -> None:
    """Queue the parked memories again."""
    store = open_store()
    retried = store.vectors.retry()
    store.wakeups.send("embed")
    print_json({"retried": retried}) if as_json else print(f"Queued {retried:,} parked memories again.")


def doctor(as_json: AsJson = False) -> None:
    """Check Redis, the workers, the models and a test turn. Exits with 1 if there is a fault."""
    from recallq import Client
    from recallq.settings import Settings
    from worker import logs
    from worker.operations.doctor import examine

    logs.configure("warning")
    findings = list(examine(Client(), Settings.from_env()))
    print_json(findings) if as_json else print(table(_finding_rows(findings)))
    raise typer.Exit(any(finding.level == "fault" for finding in findings))


def health() -> None:
    """Exit with 0 if every worker of this host or container is ready, and there is one."""
    from worker.operations.overview import read_overview

    store = open_store()
    store.broker_info()  # Its error says more than that the workers are disconnected.
    now = read_overview(store)
    if not (workers := [worker for worker in now.workers if worker.is_local]):
        raise RecallqError("no worker of this host has reported in the last few seconds")
    for state, problem in (("loading", "still loading models"), ("disconnected", "cut off from the broker")):
        if names := [worker.name for worker in workers if worker.state == state]:
            raise RecallqError(f"{problem}: {', '.join(names)}")
    # Restarting these workers would not help, so this is no failure.
    print("ready" if now.ready else f"these workers are fine, but turns fail: {now.why_not_ready}")


def metrics(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 9464,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve Prometheus metrics for the whole deployment."""
    from worker import logs
    from worker.operations.metrics import export

    logs.configure()
    port = export(open_store(), host, port)
    print(f"recallq is exporting http://{f'[{host}]' if ':' in host else host}:{port}/metrics", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        signal.pause()


def _look(store: "Store") -> tuple["Overview", list["Parked"]]:
    from worker.operations.overview import read_overview

    return read_overview(store), store.vectors.parked()


def _fields(store: "Store") -> dict[str, Any]:
    now, parked = _look(store)
    return now.model_dump() | {"parked": [memory.model_dump(exclude={"generation"}) for memory in parked]}


def _text(store: "Store") -> str:
    now, parked = _look(store)
    verdict = "is ready" if now.ready else f"is not ready: {now.why_not_ready}"
    sections = [
        f"recallq {verdict}. Scopes: {now.scopes:,}. Memories: {now.memories:,}.",
        _room(now),
        table(_queue_rows(now), ["queue", *_QUEUE_NUMBERS, "latency"], right=_QUEUE_NUMBERS),
        table(_worker_rows(now)),
        table(_revision_rows(now)),
        _screen(now),
        table(_parked_rows(now, parked)),
    ]
    return "\n\n".join(filter(None, sections))


def _room(now: "Overview") -> str:
    if not now.no_room_for:
        return ""
    waiting = f" {now.postponed_calls:,} Celery calls wait for room." if now.postponed_calls else ""
    return f"Redis has no room for {', '.join(now.no_room_for)}; see `recallq doctor`.{waiting}"


def _queue_rows(now: "Overview") -> Rows:
    for name, queue in now.queues.items():
        latency = ""
        if took := now.latency.get(name):
            latency = f"p50 {took.p50:,} ms, p95 {took.p95:,}, p99 {took.p99:,} (last {took.samples:,})"
        yield name, queue.ready_workers, f"{queue.backlog:,}", f"{queue.oldest_seconds:,.1f} s", latency


def _worker_rows(now: "Overview") -> Rows:
    for worker in now.workers:
        yield worker.state, worker.name, f"lanes {worker.lanes}", worker.precision, worker.error


def _revision_rows(now: "Overview") -> Rows:
    for state, live in now.revisions.items():
        embedded = f"{live.embedded:,} of {now.memories:,} embedded"
        yield state, live.name, f"revision {live.revision}", f"calibration {live.calibration}", embedded


def _screen(now: "Overview") -> str:
    if not (screen := now.screen):
        return ""
    turns = f"{screen.turns_scored_in_full:,} turns"
    if not screen.origin:
        return f"No screen yet, after {turns}. RECALLQ_AUTO_SCREEN fits one at about 300 picks."
    name = "The self-fitted screen" if screen.origin == "traffic" else "The profile's screen"
    if screen.switched_off:
        return f"{name} missed its target {turns} ago. Turns are scored in full until a screen meets it."
    if screen.kept_share is None:
        return f"{name} is in use, and has yet to be audited."
    return f"{name} keeps {screen.kept_share:.1%} of {screen.audited_picks:,} audited picks."


def _parked_rows(now: "Overview", parked: list["Parked"]) -> Rows:
    for memory in parked:
        yield "parked", f"{memory.scope} / {memory.id}: {memory.reason}"
    if parked:
        yield "", f"{now.parked:,} in all. `recallq retry` queues them again."


def _finding_rows(findings: list["Finding"]) -> Rows:
    for finding in findings:
        yield finding.level, finding.topic, finding.detail
        if finding.fix:
            yield "", "", f"fix: {finding.fix}"
