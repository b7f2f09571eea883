"""A model's files on this disk, from its folder or from the Hub, each checked against its hash."""

from pathlib import Path

from recallq.errors import ModelError
from worker.models import cache
from worker.models.specs import ModelSpec


def fetch(spec: ModelSpec, name: str) -> Path:
    if spec.is_folder:
        path = Path(spec.source, name)
        if not path.is_file():
            raise ModelError(f"{path} is missing. Copy it there, or correct the model in the profile.")
        return path

    # Importing the Hub's client costs memory and time that a model in a folder should not pay.
    from worker.models import hub

    return hub.download(spec.source, spec.commit, name, spec.files.get(name))


def find(spec: ModelSpec, name: str) -> Path | None:
    """A file that a model need not have."""
    if spec.is_folder:
        return fetch(spec, name) if Path(spec.source, name).exists() else None

    from worker.models import hub

    return fetch(spec, name) if hub.exists(spec.source, spec.commit, name) else None


def verify(spec: ModelSpec, name: str) -> str:
    """The file's SHA-256, which must be the one that the spec pins, if it pins one."""
    found = cache.sha256(fetch(spec, name))
    if (expected := spec.files.get(name) or found) != found:
        cause, remedy = (
            ("is altered or cut short", "Restore it")
            if spec.is_folder
            else ("is not the pinned file", "Check `commit`")
        )
        raise ModelError(
            f"{name} of {spec.source} {cause}: expected SHA-256 {expected}, found {found}. "
            f"{remedy}, or pin the new hash in the profile if you want this file."
        )
    return found


def check_manifest(spec: ModelSpec, manifest: str) -> None:
    listed = fetch(spec, manifest).read_bytes().lower()
    for name, found in spec.files.items():
        if name != manifest and found.encode() not in listed:
            raise ModelError(
                f"{name} of {spec.source} has SHA-256 {found}, which {manifest} does not list. "
                "Take all the model's files from one release."
            )
