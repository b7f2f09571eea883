"""What a worker checks before it starts: that Redis is fit, and which profile it is to run."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import structlog

from recallq.errors import ProfileError, Unavailable
from recallq.store import Store
from recallq.store.revisions import Entry
from worker.profiles.loader import DEFAULT_PROFILE, load_profile
from worker.switching.recorded import alias_of, entry_of, profile_in, resolve_entry

log = structlog.get_logger()


class Fault(NamedTuple):
    topic: str
    fatal: bool
    cause: str
    fix: str


def redis_faults(info: dict[str, Any]) -> Iterator[Fault]:
    if int(str(info["redis_version"]).split(".")[0]) < 7:
        yield Fault(
            "version", True, f"Redis is version {info['redis_version']}", "use Redis 7 or later, or Valkey"
        )
    if info.get("cluster_enabled"):
        yield Fault("version", True, "Redis runs as a cluster", "use one primary, with Sentinel for failover")
    if (policy := info["maxmemory_policy"]) != "noeviction":
        yield Fault(
            "eviction", True, f"Redis may evict memories ({policy})", "set `maxmemory-policy noeviction`"
        )
    if not info.get("aof_enabled"):
        yield Fault(
            "persistence", False, "a restart of Redis would lose recent writes", "set `appendonly yes`"
        )


def check_redis(store: Store) -> None:
    for fault in redis_faults(store.server_info()):
        if fault.fatal:
            raise Unavailable(f"{fault.cause}; {fault.fix}")
        log.warning("redis_without_persistence", cause=fault.cause, fix=fault.fix)
    check_broker(store)


def check_broker(store: Store) -> dict[str, Any] | None:
    """A wake-up fails in silence, so a wrong broker would otherwise pass for a slow worker."""
    info = store.broker_info()
    for fault in redis_faults(info) if info else ():
        if fault.topic == "version":
            raise Unavailable(f"at RECALLQ_BROKER_URL, {fault.cause}; {fault.fix}")
    return info


def starting_profile(store: Store, given: str | None) -> Entry:
    """The active profile, or for a new deployment the one to record once its models have loaded."""
    active = store.revisions.state().active
    if not active.profile:
        return resolve_entry(given or DEFAULT_PROFILE)
    require_recorded(store, given)
    return entry_of(profile_in(store, active), active.profile)


def require_recorded(store: Store, given: str | None) -> None:
    """Workers follow Redis, so a profile that it has never seen would be silently ignored."""
    if given is None or store.revisions.is_recorded(alias_of(given)):
        return
    if not store.revisions.is_recorded(load_profile(given).id):
        raise ProfileError(
            f"this deployment runs the profile {store.revisions.state().active.name!r}, and has never run "
            f"{given!r}. Start without --profile and RECALLQ_PROFILE, then switch with "
            f"`recallq reembed start --profile {given}`, or with `recallq profile apply {given}` "
            "if the embedder is the same."
        )
