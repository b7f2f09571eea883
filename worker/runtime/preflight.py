"""What a worker checks before it starts: that Redis is fit, and which profile it is to run."""

import time
from contextlib import suppress
from typing import Any

import structlog

from recallq.errors import ProfileError, Unavailable
from recallq.store import Store
from recallq.store.connection import GET_REDIS_7
from recallq.store.revisions import Entry
from worker.profiles.loader import DEFAULT_PROFILE, load_profile
from worker.runtime.findings import Finding
from worker.switching.recorded import alias_of, entry_of, profile_in, resolve_entry, upgraded_from

log = structlog.get_logger()

_PATIENCE_SECONDS = 10
_EVENTS = {"eviction": "redis_eviction_unknown", "persistence": "redis_without_persistence"}


def wait_for_redis(store: Store) -> None:
    """Redis may be starting beside this worker, so it gets a few seconds."""
    until = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < until:
        with suppress(Unavailable):
            store.broker_info()
            if redis_answers(store):
                return
        time.sleep(0.2)


def redis_answers(store: Store) -> bool:
    """Asks only for INFO, which a Redis that is too old for the store's scripts answers as well."""
    with suppress(Unavailable):
        return not store.server_info().get("loading")
    return False


def check_redis(store: Store) -> None:
    for finding in redis_findings(store.server_info()):
        if finding.level == "fault":
            raise Unavailable(f"{finding.detail}; {finding.fix}")
        if finding.level == "warning":
            log.warning(_EVENTS[finding.topic], cause=finding.detail, fix=finding.fix)
    check_broker(store)


def check_broker(store: Store) -> dict[str, Any] | None:
    """A wake-up fails in silence, so a wrong broker would otherwise pass for a slow worker."""
    info = store.broker_info()
    if info and (version := _version(info)).level == "fault":
        raise Unavailable(f"at RECALLQ_BROKER_URL, {version.detail}; {version.fix}")
    return info


def redis_findings(info: dict[str, Any]) -> list[Finding]:
    """A hosted Redis may leave fields out of INFO. What cannot be checked is a warning."""
    return [_version(info), _eviction(info), _persistence(info)]


def _version(info: dict[str, Any]) -> Finding:
    if int(str(info["redis_version"]).split(".")[0]) < 7:
        return Finding.fault("version", f"Redis is version {info['redis_version']}", GET_REDIS_7)
    if info.get("cluster_enabled"):
        return Finding.fault(
            "version", "Redis runs as a cluster", "use one primary, with Sentinel for failover"
        )
    product = "Valkey" if "valkey_version" in info else "Redis"
    return Finding(topic="version", detail=f"{product} {info[f'{product.lower()}_version']}")


def _eviction(info: dict[str, Any]) -> Finding:
    match info.get("maxmemory_policy"):
        case "noeviction":
            return Finding(topic="eviction", detail="Redis evicts nothing")
        case None:
            detail = "could not check that Redis evicts nothing, because its INFO does not say"
            return Finding.warning("eviction", detail, "set the policy `noeviction` with your provider")
        case policy:
            detail = f"Redis may evict memories ({policy})"
            return Finding.fault("eviction", detail, "set `maxmemory-policy noeviction`")


def _persistence(info: dict[str, Any]) -> Finding:
    if "aof_enabled" not in info:
        detail = "could not check that Redis keeps its writes, because its INFO does not say"
        return Finding.warning("persistence", detail, "turn persistence on with your provider")
    if not info["aof_enabled"]:
        detail = "a restart of Redis would lose recent writes"
        return Finding.warning("persistence", detail, "set `appendonly yes`")
    return Finding(topic="persistence", detail="Redis keeps an append-only file")


def starting_profile(store: Store, given: str | None) -> Entry:
    """The active profile, or for a new deployment the one to record once its models have loaded."""
    active = store.revisions.state().active
    if not active.profile:
        return resolve_entry(given or DEFAULT_PROFILE)
    require_recorded(store, given)
    return entry_of(profile_in(store, active), active.profile)


def require_recorded(store: Store, given: str | None) -> None:
    """Workers follow Redis, so a profile that it has never seen would be silently ignored."""
    # The bare name comes first, because a built-in profile that was recorded may no longer ship.
    if given is None or store.revisions.is_recorded(given) or store.revisions.is_recorded(alias_of(given)):
        return
    profile = load_profile(given)
    if store.revisions.is_recorded(profile.id):
        return
    if not (upgraded := upgraded_from(store, profile)):
        raise ProfileError(
            f"this deployment runs the profile {store.revisions.state().active.name!r}, and has never run "
            f"{given!r}. Start without --profile and RECALLQ_PROFILE, then switch with "
            f"`recallq reembed start --profile {given}`, or with `recallq profile apply {given}` "
            "if the embedder is the same."
        )
    if upgraded.id != profile.id:
        cause = f"Redis holds {given} as an earlier release recorded it, which may differ from the file"
        log.warning("profile_upgraded", cause=cause, fix=f"to run the file, `recallq profile apply {given}`")
