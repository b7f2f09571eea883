"""RECALLQ_PROFILE may go on naming a profile that the last release recorded."""

import json

import pytest

from recallq.errors import ProfileError
from recallq.store.revisions import Entry
from worker.profiles.loader import load_profile
from worker.runtime.preflight import require_recorded
from worker.switching.recorded import alias_of, entry_of


def record_as_the_last_release(store, name):
    table = load_profile("lite").model_dump(mode="json", exclude={"language"}) | {"name": name}
    table["calibration"]["facts"] = {"threshold": 1.75, "cosine_weight": 45.0, "window": 0.5}
    entry = Entry(profile="old-id", name=name, revision="r", alias="old-alias", content=json.dumps(table))
    store.revisions.record_first(entry)


def profile_file(path, facts):
    path.write_text(f'extends = "lite"\n[shortlist]\nfacts = {facts}\n')
    return str(path)


def test_a_file_that_was_recorded_still_starts_and_another_does_not(client, tmp_path):
    record_as_the_last_release(client.store, "mine")
    require_recorded(client.store, profile_file(tmp_path / "mine.toml", 16))
    with pytest.raises(ProfileError, match="has never run"):
        require_recorded(client.store, profile_file(tmp_path / "other.toml", 16))


def test_lite_starts_where_lite_int8_was_recorded(client):
    record_as_the_last_release(client.store, "lite-int8")
    require_recorded(client.store, "lite")
    with pytest.raises(ProfileError, match="has never run"):
        require_recorded(client.store, "multilingual")


def test_a_file_that_this_release_recorded_must_not_have_changed(client, tmp_path):
    path = profile_file(tmp_path / "mine.toml", 16)
    client.store.revisions.record_first(entry_of(load_profile(path), alias_of(path)))
    with pytest.raises(ProfileError, match="has never run"):
        require_recorded(client.store, profile_file(tmp_path / "mine.toml", 17))
