"""Reading and writing profiles as TOML, and fetching their models."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from recallq.errors import ProfileError
from recallq.fields import checking
from worker.models import files
from worker.profiles.profile import Profile, misfit

DEFAULT_PROFILE = "stem"
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

_MODELS = ("embedder", "reranker", "passage_reranker")
_DESCRIBED_BY = {
    "source": ("commit", "files", "manifest", "steps"),
    "commit": ("files", "steps"),
    "weights": ("files", "steps"),
}
_INT8_IS_AUTOMATIC = "Every checkpoint now runs in int8 on a CPU, unless RECALLQ_PRECISION is fp32."

Table = dict[str, Any]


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


def dump_profile(profile: Profile) -> str:
    return tomli_w.dumps(profile.model_dump(mode="json", exclude_none=True))


def _locate(name_or_path: str, folder: Path) -> Path:
    if name_or_path == "lite-int8":
        raise ProfileError(f"The profile lite-int8 is gone. {_INT8_IS_AUTOMATIC} Use `lite` in its place.")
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
        if isinstance(table.get(model), dict) and "int8" in table[model]:
            raise ProfileError(
                f"{path}: {model}.int8 is no longer a setting. {_INT8_IS_AUTOMATIC} Delete that line, and "
                "fit the profile again with `recallq calibrate SET --profile PROFILE --output FILE`."
            )
        if isinstance(spec := table.get(model), dict) and isinstance(source := spec.get("source"), str):
            spec["source"] = _place(source, path.parent)
    parent = table.pop("extends", None)
    if parent is None:
        return _overlay({}, table)
    extending = (*extending, path.resolve())
    if not isinstance(parent, str) or _locate(parent, path.parent).resolve() in extending:
        raise ProfileError(
            f"{path}: extends: must name another profile, and one that does not lead back here"
        )
    inherited = _read(_locate(parent, path.parent), extending)
    for model in _MODELS:
        if isinstance(inherited.get(model), dict) and isinstance(table.get(model), dict):
            inherited[model] = _still_true(inherited[model], table[model])
    return _overlay(inherited, {"name": False} | table)


def _still_true(inherited: Table, changes: Table) -> Table:
    """A parent's model, less the keys that describe files from which the changes lead away."""
    moved = [key for key in _DESCRIBED_BY if changes.get(key, inherited.get(key)) != inherited.get(key)]
    stale = {name for key in moved for name in _DESCRIBED_BY[key]}
    return {key: value for key, value in inherited.items() if key not in stale}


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
