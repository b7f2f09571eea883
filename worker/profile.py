"""Profiles: the models, the query formats and the calibration that belong together."""

import hashlib
import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

import tomli_w

from recallq.errors import ProfileError
from recallq.fields import Filled, Name, Record, checking
from worker.focus import FollowUp
from worker.models import files
from worker.models.specs import EmbedderSpec, RerankerSpec
from worker.queries import QueryFormats
from worker.rules import FactRule, SkillRule
from worker.screen import Screen
from worker.search import SearchRule
from worker.shortlist import ShortlistRule

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("profiles").glob("*.toml"))}

_MODELS = ("embedder", "reranker", "passage_reranker")

Table = dict[str, Any]


class Calibration(Record):
    """How scores become a selection, and the fingerprints of the models that this was fitted to."""

    reranker: str | None = None
    revision: str | None = None
    facts: FactRule = FactRule()
    skills: SkillRule = SkillRule()
    follow_up: FollowUp | None = None
    screen: Screen | None = None

    @property
    def uses_cosines(self) -> bool:
        return bool(self.facts.cosine_weight or self.skills.cosine_weight or self.follow_up or self.screen)


class Profile(Record):
    name: Annotated[Name, Filled]
    embedder: EmbedderSpec
    reranker: RerankerSpec
    passage_reranker: RerankerSpec | None = None
    queries: QueryFormats = QueryFormats()
    shortlist: ShortlistRule = ShortlistRule()
    calibration: Calibration = Calibration()
    search: SearchRule = SearchRule()

    @property
    def revision(self) -> str:
        return self.embedder.fingerprint

    @property
    def id(self) -> str:
        """Covers all that affects results, so neither the name nor where the files lie."""
        return _digest(self.traffic_id, self.passage_reranker, self.calibration, self.search)

    @property
    def traffic_id(self) -> str:
        """Covers all that a turn's evidence depends on, so new thresholds or a new screen keep it."""
        return _digest(self.embedder, self.reranker, self.queries, self.shortlist, self.calibration.follow_up)


def load_profile(name_or_path: str | Path) -> Profile:
    """Read a built-in profile or a TOML file. Nothing is downloaded."""
    path = _locate(str(name_or_path), Path())
    with checking(ProfileError, f"{path}: "):
        return Profile.model_validate({"name": path.stem} | _read(path, ()))


def resolve_models(profile: Profile) -> Profile:
    """Fetch and pin the models, whatever the calibration was fitted to. Serving needs `resolve_profile`."""
    specs = {model: getattr(profile, model) for model in _MODELS}
    return profile.model_copy(update={model: files.resolve(spec) for model, spec in specs.items() if spec})


def resolve_profile(profile: Profile) -> Profile:
    """Fetch and pin the models, and refuse a calibration that was fitted to others."""
    profile = resolve_models(profile)
    if cause := misfit(profile):
        raise ProfileError(
            f"Profile {profile.name!r} cannot serve turns: {cause}. Fit it to its models with "
            "`recallq calibrate SET --profile PROFILE --output FILE`."
        )
    return profile


def misfit(profile: Profile) -> str | None:
    """Why a resolved profile's calibration does not belong to its models, if it does not."""
    calibration = profile.calibration
    if calibration.reranker != profile.reranker.fingerprint:
        return (
            f"its reranker is {profile.reranker.fingerprint}, "
            f"but calibration.reranker is {calibration.reranker or 'not set'}"
        )
    if calibration.uses_cosines and calibration.revision != profile.revision:
        return (
            f"its calibration uses cosines and its revision is {profile.revision}, "
            f"but calibration.revision is {calibration.revision or 'not set'}"
        )
    return None


def dump_profile(profile: Profile) -> str:
    return tomli_w.dumps(profile.model_dump(mode="json", exclude_none=True))


def _digest(*parts: Record | str | None) -> str:
    def identify(part: Record) -> object:
        return part.fingerprint if isinstance(part, EmbedderSpec | RerankerSpec) else part.model_dump_json()

    return hashlib.sha256(json.dumps(parts, default=identify, sort_keys=True).encode()).hexdigest()[:12]


def _locate(name_or_path: str, folder: Path) -> Path:
    return BUILT_IN.get(name_or_path) or (folder / Path(name_or_path).expanduser()).absolute()


def _read(path: Path, extending: tuple[Path, ...]) -> Table:
    """The file's tables, laid over those of the profile that it extends."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ProfileError(
            f"Cannot read the profile {path}: {error.strerror}. "
            f"Give the path of a TOML file, or one of {', '.join(BUILT_IN)}."
        ) from None
    except ValueError as error:
        raise ProfileError(f"{path} is not TOML in UTF-8: {error}") from None
    for model in _MODELS:
        if isinstance(spec := table.get(model), dict) and isinstance(source := spec.get("source"), str):
            # Pins describe one source, so a new source inherits none.
            table[model] = {"commit": False, "files": False} | spec | {"source": _place(source, path.parent)}
    parent = table.pop("extends", None)
    if parent is None:
        return _overlay({}, table)
    extending = (*extending, path.resolve())
    if not isinstance(parent, str) or _locate(parent, path.parent).resolve() in extending:
        raise ProfileError(
            f"{path}: extends: must name another profile, and one that does not lead back here"
        )
    return _overlay(_read(_locate(parent, path.parent), extending), {"name": False} | table)


def _place(source: str, folder: Path) -> str:
    """A folder's absolute path, or a Hub repository's name as it is."""
    path = folder / Path(source).expanduser()
    return str(path) if source.startswith((".", "~")) or path.is_dir() else source


def _overlay(base: Table, changes: Table) -> Table:
    """Merge tables key by key. TOML has no null, so `false` takes a key back to its default."""
    merged = dict(base)
    for key, value in changes.items():
        if value is False:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(inherited := base.get(key, {}), dict):
            merged[key] = _overlay(inherited, value)
        else:
            merged[key] = value
    return merged
