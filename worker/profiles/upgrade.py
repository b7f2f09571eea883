"""Profiles that were written for recallq 0.1, whose small profiles had a window rule and word lists."""

import tomllib
from copy import deepcopy
from pathlib import Path
from typing import Any

from worker.models.specs import EmbedderSpec, RerankerSpec
from worker.selection.relevance import Match, Relevance
from worker.selection.rule import KINDS

Table = dict[str, Any]

_RULE_KEYS = ("cosine_weight", "lexical_weight", "window", "crowd_logit")
_OLD_KEYS = [
    ("queries", "focus"),
    ("calibration", "follow_up"),
    *(("calibration", kind, key) for kind in KINDS for key in _RULE_KEYS),
]
_OLD_SEARCH = {"rerank_depth": 20, "bm25_weight": 0.5, "logit_weight": 0.03, "window": 0.7}
_FITTED_PROFILES = ("lite", "multilingual")


def without_old_keys(profile: Table) -> tuple[Table, list[str]]:
    """A copy without the window rule's keys, and the names of those that were set to anything."""
    profile, used = deepcopy(profile), []
    for *tables, key in _OLD_KEYS:
        table: Any = profile
        for name in tables:
            table = table.get(name) if isinstance(table, dict) else None
        if (
            isinstance(table, dict)
            and (value := table.pop(key, None)) is not None
            and (value or key == "window")
        ):
            used.append(".".join([*tables, key]))
    return profile, used


def upgraded(recorded: Table) -> Table:
    """A profile as Redis holds it, in today's keys. One that is up to date comes back the same."""
    old_rules = recorded["calibration"]
    profile, used = without_old_keys(recorded)
    if profile["search"] == _OLD_SEARCH:
        del profile["search"]
    for model in ("reranker", "passage_reranker"):
        if profile.get(model) and profile[model].pop("int8", False) and model == "reranker":
            profile["calibration"]["reranker"] = RerankerSpec.model_validate(profile[model]).fingerprint
    if not any(key.startswith(("calibration.facts", "calibration.skills")) for key in used):
        return profile

    revision = EmbedderSpec.model_validate(profile["embedder"]).fingerprint
    models = {"reranker": profile["calibration"]["reranker"], "revision": revision}
    built_in = [
        tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text()) for name in _FITTED_PROFILES
    ]
    if same := next((each for each in built_in if models.items() <= each["calibration"].items()), None):
        selection = {key: same[key] for key in ("language", "queries", "shortlist", "calibration")}
        return {"search": same["search"]} | profile | selection
    # Other models get the starting weights, at the scale of cosines that their old rule was fitted to.
    rules = {
        kind: _starting_rule(old_rules[kind], threshold)
        for kind, threshold in zip(KINDS, (0.05, 0.3), strict=True)
    }
    return profile | {"calibration": models | rules}


def _starting_rule(old: Table, threshold: float) -> Table:
    cosine = max(old["cosine_weight"], 30) / 3
    match = Match(cosine=cosine, history=0.3 * cosine)
    relevance = Relevance(indirect=match, direct=match).model_dump()
    return {"threshold": threshold, "limit": old["limit"], "relevance": relevance}
