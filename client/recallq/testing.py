"""pytest fixtures that give a backend's own tests a running recallq.

They run the `recallq` command, which may be installed anywhere, so the backend needs only the client.
"""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from recallq.client import Client


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("recallq_profile", "the profile of the `recallq` fixture's workers", default="lite")


@pytest.fixture(scope="session")
def recallq_url(pytestconfig: pytest.Config) -> Iterator[str]:
    """The Redis URL of a private deployment, which runs until the tests end."""
    from recallq.settings import Settings

    program = shutil.which("recallq", path=sysconfig.get_path("scripts")) or shutil.which("recallq")
    if not program:
        pytest.fail(
            "The `recallq` command is not on PATH. Install the full distribution, with pipx for example."
        )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RECALLQ_")}
    with (
        tempfile.TemporaryDirectory(prefix="recallq-") as folder,
        Path(folder, "up.log").open("w+") as log,
        subprocess.Popen(
            [program, "up", "--profile", pytestconfig.getini("recallq_profile")],
            env=environment | {"RECALLQ_DATA_DIR": folder},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as up,
    ):
        try:
            if "recallq is ready\n" not in (up.stdout or ()):
                pytest.fail(f"recallq did not start:\n{Path(log.name).read_text()}")
            yield Settings(data_dir=Path(folder)).store_url
        finally:
            up.terminate()


@pytest.fixture
def recallq(recallq_url: str, monkeypatch: pytest.MonkeyPatch) -> Iterator["Client"]:
    """A client of that deployment, emptied after the test. Meanwhile `Client()` connects to it as well."""
    from recallq.client import Client

    monkeypatch.setenv("RECALLQ_REDIS_URL", recallq_url)
    monkeypatch.delenv("RECALLQ_BROKER_URL", raising=False)
    monkeypatch.delenv("RECALLQ_PREFIX", raising=False)
    with Client() as client:
        yield client
        for scope in client.scopes():
            client.erase(scope)
