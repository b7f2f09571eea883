"""Prometheus metrics. Each scrape reads them from Redis, so one exporter serves any number of workers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import structlog
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from recallq.errors import InvalidInput, Unavailable
from recallq.store import Store
from recallq.store.status import DeploymentStatus
from recallq.store.wakeups import Queue
from worker.operations.overview import Overview, WorkerState, read_overview

log = structlog.get_logger()


class StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            status, info = self._store.status(), self._store.server_info()
            now = read_overview(self._store, status)
        except Unavailable as error:
            log.warning("redis_unavailable", error=error)
            status = None
        yield _gauge("redis_up", "Whether Redis answered this scrape.", status is not None)
        if status:
            yield from _redis_memory(info)
            yield from _queues(now)
            yield from _jobs(status, "rerank", "turn", "turns")
            yield from _jobs(status, "search", "search", "searches")
            yield from _memories(status, now)
            yield from _screen(now)


def export(store: Store, host: str, port: int) -> int:
    """Serve the metrics from a thread, and return the port."""
    registry = CollectorRegistry()
    registry.register(StoreCollector(store))
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on {host}:{port}: {error.strerror}; pass --host or --port"
        ) from None
    return server.server_port


def _redis_memory(info: Mapping[str, Any]) -> Iterator[Metric]:
    """A hosted Redis may leave either figure out."""
    if "used_memory" in info:
        yield _gauge("redis_used_bytes", "The memory that Redis uses.", info["used_memory"])
    if "maxmemory" in info:
        yield _gauge("redis_max_bytes", "Redis's maxmemory, or 0 if it has none.", info["maxmemory"])


def _queues(now: Overview) -> Iterator[Metric]:
    yield _gauge("ready", "Whether a turn would be answered.", now.ready)
    backlogs = {queue: load.backlog for queue, load in now.queues.items()}
    yield _gauges("backlog", "Work that waits or is being done.", "queue", backlogs)
    ages = {queue: load.oldest_seconds for queue, load in now.queues.items()}
    yield _gauges("backlog_age_seconds", "How long the oldest unclaimed work has waited.", "queue", ages)
    workers = GaugeMetricFamily("recallq_workers", "Running workers.", labels=["queue", "state"])
    running = Counter((worker.queue, worker.state) for worker in now.workers)
    for queue in get_args(Queue):
        for state in get_args(WorkerState):
            workers.add_metric([queue, state], running[queue, state])
    yield workers


def _jobs(status: DeploymentStatus, queue: Queue, one: str, many: str) -> Iterator[Metric]:
    finished = CounterMetricFamily(f"recallq_{many}", f"Finished {many}.", labels=["status"])
    totals = status.jobs[queue]
    for final, count in sorted(totals.finished.items()):
        finished.add_metric([final], count)
    yield finished
    yield CounterMetricFamily(f"recallq_{one}_pairs", f"Pairs scored for {many}.", totals.pairs)
    buckets = [(str(bound / 1000), count) for bound, count in sorted(totals.within.items())]
    yield HistogramMetricFamily(
        f"recallq_{one}_seconds",
        "From submission to the final status, queue time included.",
        buckets=[*buckets, ("+Inf", sum(totals.finished.values()))],
        sum_value=totals.milliseconds / 1000,
    )


def _memories(status: DeploymentStatus, now: Overview) -> Iterator[Metric]:
    yield _gauge("postponed_calls", "Celery writes that wait for room in Redis.", now.postponed_calls)
    yield _gauge("scopes", "Scopes that hold a memory.", now.scopes)
    yield _gauge("memories", "Stored memories.", now.memories)
    yield _gauge("parked", "Memories that failed to embed, and wait for `recallq retry`.", now.parked)
    yield CounterMetricFamily("recallq_embeddings", "Memories embedded.", status.embeddings)
    lacking = {state: now.memories - live.embedded for state, live in now.revisions.items()}
    yield _gauges("unembedded", "Memories that a live revision has no vectors for.", "state", lacking)
    labels = ["state", "name", "revision", "calibration"]
    profiles = GaugeMetricFamily("recallq_profile_info", "The live profiles.", labels=labels)
    for state, live in now.revisions.items():
        profiles.add_metric([state, live.name, live.revision, live.calibration], 1)
    yield profiles


def _screen(now: Overview) -> Iterator[Metric]:
    if screen := now.screen:
        if screen.kept_share is not None:
            yield _gauge("screen_kept_ratio", "The share of audited picks that it keeps.", screen.kept_share)
        yield _gauge("screen_off", "Whether the screen has switched itself off.", screen.switched_off)


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"recallq_{name}", help, value)


def _gauges(name: str, help: str, label: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"recallq_{name}", help, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
