"""A real `recallq serve`."""

import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.rig import RECALLQ, clean_environment

TOKEN = "open-sesame"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}


@contextmanager
def serving(redis_url):
    """Yield its `url`. Afterwards, `log` holds all else that it printed."""
    process = subprocess.Popen(
        [*RECALLQ, "serve", "--port", "0"],
        env=clean_environment(redis_url=redis_url, api_token=TOKEN),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        banner = process.stdout.readline()
        assert banner.startswith("recallq is serving http://127.0.0.1:"), banner
        process.stdout.readline()
        api = SimpleNamespace(url=banner.split()[-1])
        yield api
    finally:
        process.terminate()
        log, _ = process.communicate(timeout=60)
    api.log = log
