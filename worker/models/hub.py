"""Download one file from the Hugging Face Hub, or say what to do about it."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import structlog
from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm

from recallq.errors import ModelError
from worker.models import cache

log = structlog.get_logger()


class _Progress(tqdm):
    monitor_interval = 0  # The monitor is a thread that outlives its bar, and a worker forks after this.


def download(repository: str, commit: str | None, name: str, sha256: str | None = None) -> Path:
    """The file's path in the Hub's cache. The Hub's client shows progress, and locks against other workers.

    What is cached is used without asking the Hub, so with no commit `main` is resolved once and stays put.
    A damaged file is downloaded again. `sha256` shows the damage where the cache has no hash of its own.
    """
    with _explained(f"Cannot download {name} of {repository}"):
        cached = try_to_load_from_cache(repository, name, revision=commit)
        path = Path(cached) if isinstance(cached, str) else _download(repository, commit, name)
    if _intact(path, sha256):
        return path
    with _explained(f"{path} is damaged, and cannot be downloaded again"):
        snapshot = path.parents[name.count("/")].name
        path = _download(repository, snapshot, name, again=True)
    if not _intact(path, None):
        raise ModelError(
            f"{name} of {repository} arrives damaged: it does not have the hash that the Hub gives for it. "
            "Check any proxy or mirror (HF_ENDPOINT), and try again."
        )
    return path


def exists(repository: str, commit: str | None, name: str) -> bool:
    """Whether a commit has a file. The Hub is asked once."""

    def ask() -> dict[str, bool]:
        with _explained(f"Cannot look for {name} of {repository}"):
            if (cached := try_to_load_from_cache(repository, name, revision=commit)) is not None:
                return {"exists": isinstance(cached, str)}
            try:
                _download(repository, commit, name)
            except errors.EntryNotFoundError as error:
                if _status(error) == 404:
                    return {"exists": False}
                raise
            return {"exists": True}

    return bool(cache.remembered([repository, commit, name], ask)["exists"])


def _download(repository: str, commit: str | None, name: str, *, again: bool = False) -> Path:
    log.info("downloading", model=repository, file=name)
    return Path(
        hf_hub_download(repository, name, revision=commit, force_download=again, tqdm_class=_Progress)
    )


def _intact(path: Path, sha256: str | None) -> bool:
    """The cache links a file to a blob that is named for its SHA-256 or, if it is small, for its Git hash.

    Only that first link counts. The blob may lead on to a store that repositories share, named otherwise.
    """
    blob = path.readlink().name if path.is_symlink() else ""
    if re.fullmatch("[0-9a-f]{64}", blob):
        return cache.sha256(path) == blob
    if re.fullmatch("[0-9a-f]{40}", blob):
        return cache.sha256(path) == sha256 or _git_hash(path) == blob
    return cache.sha256(path) == sha256 if sha256 else path.stat().st_size > 0


def _git_hash(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    # hf_xet, through which large files come, reports every failure as a RuntimeError.
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError, errors.XetDownloadError) as error:
        raise ModelError(
            f"{failure}: {_advice(error)} You can also set the model's `source` to a folder that holds its "
            "files, or choose another profile, such as `--profile lite`."
        ) from error


def _status(error: Exception) -> int | None:
    """The Hub's answer. The client reports some refusals as a cache miss, with the answer as its cause."""
    answers = (cause for cause in (error.__cause__, error) if isinstance(cause, errors.HfHubHTTPError))
    return next((answer.response.status_code for answer in answers), None)


def _advice(error: Exception) -> str:
    if isinstance(error, errors.HFValidationError):
        return "that is neither a repository's name (owner/name) nor an absolute path."
    if isinstance(error, RuntimeError | errors.XetDownloadError):
        return f"the transfer failed ({error}). Try again; behind a proxy, set HF_HUB_DISABLE_XET=1."
    if status := _status(error):
        if status in (401, 403):
            return f"the Hub refused ({status}). Check the name, accept the model's terms and set HF_TOKEN."
        if status == 404:
            return "the Hub has no such repository, commit or file (404). Check them in the profile."
        return f"the Hub answered {status}. Try again later."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check that the Hub's cache (HF_HOME) is writable and has room."
    return (
        "the Hub cannot be reached. Check the network and HF_HUB_OFFLINE, "
        "or run `recallq models pull` where there is one and copy the Hub's cache (HF_HOME)."
    )
