"""Download one file from the Hugging Face Hub, or say what to do about it."""

from pathlib import Path

import httpx2
import structlog
from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm

from recallq.errors import ModelError

log = structlog.get_logger()


class _Progress(tqdm):
    monitor_interval = 0  # The monitor is a thread that outlives its bar, and a worker forks after this.


def download(repository: str, commit: str | None, name: str) -> Path:
    """The file's path in the Hub's cache. The Hub's client shows progress, and locks against other workers.

    What is cached is used without asking the Hub, so with no commit `main` is resolved once and stays put.
    """
    try:
        cached = try_to_load_from_cache(repository, name, revision=commit)
        if isinstance(cached, str):
            return Path(cached)
        log.info("downloading", model=repository, file=name)
        return Path(hf_hub_download(repository, name, revision=commit, tqdm_class=_Progress))
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise ModelError(
            f"Cannot download {name} of {repository}: {_advice(error)} You can also set the model's "
            "`source` to a folder that holds its files, or choose another profile, such as `--profile lite`."
        ) from error


def _advice(error: Exception) -> str:
    # The client reports a refusal as a cache miss, with the Hub's answer as its cause.
    answer = error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error
    if isinstance(answer, errors.HFValidationError):
        return "that is neither a repository's name (owner/name) nor an absolute path."
    if isinstance(answer, errors.HfHubHTTPError):
        status = answer.response.status_code
        if status in (401, 403):
            return f"the Hub refused ({status}). Check the name, accept the model's terms and set HF_TOKEN."
        if status == 404:
            return "the Hub has no such repository, commit or file (404). Check them in the profile."
        return f"the Hub answered {status}. Try again later."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check that the Hub's cache (HF_HOME) is writable and has room."
    return (
        "it is not cached, and the Hub cannot be reached. Check the network and HF_HUB_OFFLINE, "
        "or run `recallq models pull` where there is one and copy the Hub's cache (HF_HOME)."
    )
