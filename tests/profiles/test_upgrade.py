"""Profiles as release 0.1 recorded them."""

import json

import pytest

from worker.profiles.loader import load_profile
from worker.profiles.profile import Profile, misfit

OLD_SEARCH = {"rerank_depth": 20, "bm25_weight": 0.5, "logit_weight": 0.03, "window": 0.7}
PLAIN = {"cosine_weight": 0.0, "lexical_weight": 0.0, "window": None, "crowd_logit": None}
WINDOWED = {
    "threshold": 1.75,
    "cosine_weight": 45.0,
    "lexical_weight": 1.0,
    "window": 0.5,
    "crowd_logit": 3.0,
}


def recorded(name, **changes):
    table = load_profile(name).model_dump(mode="json", exclude={"language"}) | {"search": OLD_SEARCH}
    table["queries"]["focus"] = None if name == "stem" else {"below_words": 8, "openers": ["and"]}
    table["calibration"]["follow_up"] = None if name == "stem" else {"similarity": 0.85, "closeness": 0.42}
    for kind in ("facts", "skills"):
        del table["calibration"][kind]["relevance"]
        table["calibration"][kind] |= PLAIN if name == "stem" else WINDOWED
    for key, values in changes.items():
        table[key] |= values
    return Profile.from_recorded(json.dumps(table))


@pytest.mark.parametrize("name", ["lite", "multilingual", "stem"])
def test_a_recorded_built_in_profile_becomes_todays(name):
    assert recorded(name) == load_profile(name)
    assert Profile.from_recorded(load_profile(name).model_dump_json()) == load_profile(name)


def test_a_recorded_lite_int8_becomes_lite():
    upgraded = recorded("lite", reranker={"int8": True}, calibration={"reranker": "of the int8 build"})
    assert upgraded == load_profile("lite")


def test_a_window_rule_for_other_models_becomes_a_relevance_that_serves():
    upgraded = recorded("lite", embedder={"query_prefix": "q: "})
    assert upgraded.calibration.is_fitted
    assert upgraded.revision != load_profile("lite").revision
    assert misfit(upgraded) is None
