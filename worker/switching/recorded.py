"""Profiles as Redis records them."""

from pathlib import Path

from recallq.errors import Conflict
from recallq.store import Store
from recallq.store.records import digest
from recallq.store.revisions import Entry, Slot
from worker.profiles.loader import BUILT_IN, load_profile, resolve_profile
from worker.profiles.profile import Profile


def alias_of(name_or_path: str | Path) -> str:
    """Recognises a profile that is named again, without a download and after its source has moved on."""
    return (
        str(name_or_path)
        if name_or_path in BUILT_IN
        else digest(load_profile(name_or_path).model_dump_json())
    )


def entry_of(profile: Profile, alias: str) -> Entry:
    content = profile.model_dump_json()
    return Entry(
        profile=profile.id, name=profile.name, revision=profile.revision, alias=alias, content=content
    )


def resolve_entry(name_or_path: str) -> Entry:
    """Download and verify a profile's models, and pin them to their commits and hashes."""
    return entry_of(resolve_profile(load_profile(name_or_path)), alias_of(name_or_path))


def profile_in(store: Store, slot: Slot) -> Profile:
    return Profile.from_recorded(store.revisions.profile(slot.profile))


def upgraded_from(store: Store, given: Profile) -> Profile | None:
    """What has become of this profile, if an earlier release recorded it.

    The upgrade changed its id and its alias, so it is known by its name and its models, or by its new id.
    """

    def origin(profile: Profile) -> tuple[str, ...]:
        return profile.name, profile.embedder.source, profile.reranker.source

    for recorded_id, content in store.revisions.profiles().items():
        profile = Profile.from_recorded(content)
        if profile.id != recorded_id and (profile.id == given.id or origin(profile) == origin(given)):
            return profile
    return None


def active_profile(store: Store) -> Profile:
    active = store.revisions.state().active
    if not active.profile:
        raise Conflict("no worker has recorded a profile in this Redis yet; start one with `recallq up`")
    return profile_in(store, active)
