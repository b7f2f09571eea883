"""Checks Redis, this machine and the workers, and names the fix for whatever is wrong."""

import secrets
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from huggingface_hub import try_to_load_from_cache

from recallq import Client, Fact
from recallq.errors import RecallqError
from recallq.limits import MIB
from recallq.settings import Settings
from recallq.store import Store
from worker.jobs.turn import TEST_TURN
from worker.models.files import prepare
from worker.models.lanes import Lanes, usable_cores
from worker.models.reranker import Reranker
from worker.models.specs import ModelSpec, RerankerSpec
from worker.operations.overview import Overview, read_overview
from worker.profiles.loader import DEFAULT_PROFILE, load_profile
from worker.profiles.profile import Profile
from worker.runtime.drift import TOLERANCE, logit_drift, reference_name
from worker.runtime.findings import Finding
from worker.runtime.preflight import check_broker, redis_findings
from worker.switching.recorded import profile_in

_TEST_SECONDS = 10


def examine(client: Client, settings: Settings) -> Iterator[Finding]:
    """One check's failure does not stop the next, but without Redis there is nothing more to see."""
    store = client.store
    try:
        info = store.server_info()
        yield from redis_findings(info)
        status = store.status()
        now, active = read_overview(store, status), status.state.active
        yield _memory(info, now)
    except RecallqError as error:
        yield _failure("redis", error)
        return

    def models() -> Iterator[Finding]:
        starting = settings.profile or DEFAULT_PROFILE
        yield from _models(
            store, profile_in(store, active) if active.profile else load_profile(starting), settings
        )

    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "broker": partial(_broker, store),
        "workers": partial(_workers, now),
        "screen": partial(_screen, now, settings),
        "cores": partial(_cores, now, settings),
        "models": models,
        "turn": partial(_test_turn, client, now),
    }
    for topic, check in checks.items():
        try:
            yield from check()
        except RecallqError as error:
            yield _failure(topic, error)


def _failure(topic: str, error: RecallqError) -> Finding:
    """Our errors name their own fix."""
    return Finding.fault(topic, f"the {topic} check failed", str(error))


def _memory(info: dict[str, Any], now: Overview) -> Finding:
    if not {"used_memory", "maxmemory"} <= info.keys():
        detail = "could not check how full Redis is, because its INFO does not say"
        return Finding.warning("memory", detail, "watch its memory with your provider")
    used, most = info["used_memory"], info["maxmemory"]
    detail = f"Redis uses {used / MIB:,.1f} MiB" + (f" of {most / MIB:,.1f}" if most else "")
    if stopped := now.no_room_for:
        fix = "raise `maxmemory`, erase what you do not need, or run `recallq reembed drop-previous`"
        finding = Finding.fault if used >= most else Finding.warning
        return finding("memory", f"{detail}, and has no room for {', '.join(stopped)}", fix)
    return Finding(topic="memory", detail=detail)


def _broker(store: Store) -> Iterator[Finding]:
    if not (info := check_broker(store)):
        return
    if (policy := info.get("maxmemory_policy", "its INFO does not say")) == "noeviction":
        yield Finding(topic="broker", detail="the separate broker answers, and evicts nothing")
    else:
        detail = f"the broker may evict calls that were sent as Celery tasks ({policy})"
        yield Finding.warning("broker", detail, "set `maxmemory-policy noeviction` on it")


def _workers(now: Overview) -> Iterator[Finding]:
    unserved = [queue for queue, load in now.queues.items() if not load.ready_workers]
    for queue in unserved:
        # The other queues may be scaled to zero for as long as nothing waits on them.
        needed = queue == "rerank" or now.queues[queue].backlog
        fix = f"start `recallq worker {queue}`, or read its log if it runs"
        yield (Finding.fault if needed else Finding.warning)("workers", f"no {queue} worker is ready", fix)
    if not unserved:
        yield Finding(topic="workers", detail="every queue has a ready worker")
    for worker in now.workers:
        if worker.error:
            yield Finding.warning("workers", f"{worker.name} cannot load a live profile", worker.error)
    if now.parked:
        fix = "see them in `recallq status`, then run `recallq retry` or forget them"
        yield Finding.warning("parked", f"{now.parked:,} memories could not be embedded", fix)


def _screen(now: Overview, settings: Settings) -> Iterator[Finding]:
    if now.screen and now.screen.switched_off:
        detail = "the screen missed its target and switched itself off, so turns are slower"
        fix = "wait: the workers fit a new one from the next turns"
        if not settings.auto_screen:
            fix = "unset RECALLQ_AUTO_SCREEN, or refit it with `recallq calibrate --from-traffic`"
        yield Finding.warning("screen", detail, fix)


def _cores(now: Overview, settings: Settings) -> Iterator[Finding]:
    cores = usable_cores()
    running = sum(worker.lanes for worker in now.workers if worker.queue == "rerank" and worker.is_local)
    if (lanes := running or settings.lanes or cores) > cores and settings.provider == "cpu":
        detail = f"{lanes} rerank lanes compete for {cores} usable cores"
        yield Finding.warning("cores", detail, f"set RECALLQ_LANES so that they add up to {cores}")
    else:
        yield Finding(topic="cores", detail=f"{cores} usable")


def _models(store: Store, profile: Profile, settings: Settings) -> Iterator[Finding]:
    for spec in filter(None, (profile.embedder, profile.reranker, profile.passage_reranker)):
        if not _is_here(spec):
            fix = f"run `recallq models pull --profile {profile.name}` if workers are to run here"
            yield Finding.warning("models", f"{spec.source} is not on this machine", fix)
            continue
        prepare(spec)  # type: ignore[type-var]
        yield Finding(topic="models", detail=f"{spec.source} matches its hashes")
        if isinstance(spec, RerankerSpec):
            reranker = Reranker(spec, Lanes(1, provider=settings.provider, precision=settings.precision))
            # With no reference yet, measuring would make this machine's logits the reference.
            if store.audit.has_reference(reference_name(reranker)):
                yield _drift(store, reranker)


def _is_here(spec: ModelSpec) -> bool:
    """A check must not start a download of gigabytes."""
    return spec.is_folder or isinstance(
        try_to_load_from_cache(spec.source, spec.weights, revision=spec.commit), str
    )


def _drift(store: Store, reranker: Reranker) -> Finding:
    drift = logit_drift(store, reranker)
    detail = f"{reranker.precision} logits here are within {drift:.3f} of the first worker's"
    if drift <= TOLERANCE:
        return Finding(topic="drift", detail=detail)
    return Finding.warning(
        "drift",
        f"{reranker.precision} logits here are up to {drift:.3f} off the first worker's, so thresholds shift",
        "run every worker on one processor type, provider and ONNX Runtime, and `recallq calibrate` there",
    )


def _test_turn(client: Client, now: Overview) -> Iterator[Finding]:
    if not now.ready:
        if now.queues["rerank"].ready_workers:  # Otherwise the check of the workers has said so.
            yield Finding.fault("turn", "turns are refused", now.why_not_ready)
        return
    scope = f"{TEST_TURN}-{secrets.token_hex(8)}"
    # It expires by itself if this process is killed before the erase.
    expiry = datetime.now(UTC) + timedelta(minutes=5)
    client.remember(scope, [Fact(text="The user is vegetarian.", expires_at=expiry)])
    try:
        started = time.perf_counter()
        selection = client.select(
            scope, "Is the user vegetarian?", turn_id=TEST_TURN, exhaustive=True, deadline=_TEST_SECONDS
        )
        milliseconds = 1000 * (time.perf_counter() - started)
    finally:
        client.erase(scope)
    if selection.status == "complete" and selection.pairs_scored:
        yield Finding(topic="turn", detail=f"a test turn was scored in {milliseconds:,.0f} ms")
    else:
        codes = ", ".join(warning.code for warning in selection.warnings)
        yield Finding.fault(
            "turn",
            f"a test turn ended as {selection.status}, with {selection.pairs_scored} pairs scored ({codes})",
            "add rerank workers if `recallq status` shows a backlog; otherwise read their logs",
        )
