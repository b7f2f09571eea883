import sys
import tempfile
from pathlib import Path

import pytest

import chaos.launcher
from recallq import Client
from tests.support.leaks import erase_and_check_for_leaks
from tests.support.rig import QUEUES, Deployment, Server, outside_settings

# A bulk worker takes only idle time, and tests that run side by side leave it none.
AT_USUAL_PRIORITY = [sys.executable, "-P", chaos.launcher.__file__]


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in outside_settings():
            patch.delenv(name)
        yield


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="recallq a b ") as name:  # short enough for a socket's path
        yield Path(name)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def client(server):
    """A client of an empty Redis, with no workers. The test fails if it leaks a key."""
    with Client(server.url) as client:
        yield client
        erase_and_check_for_leaks(client, server)


@pytest.fixture
def cluster(server):
    """An empty Redis for a test that starts and kills its own workers."""
    with Deployment(server.url) as deployment:
        deployment.launchers["bulk"] = AT_USUAL_PRIORITY
        yield deployment


@pytest.fixture(scope="session")
def _shared_deployment():
    with Server() as server, Deployment(server.url) as deployment:
        deployment.server = server
        deployment.launchers["bulk"] = AT_USUAL_PRIORITY
        deployment.start(*QUEUES)
        yield deployment


@pytest.fixture
def deployment(_shared_deployment):
    """A `lite` worker on every queue, shared by the tests and emptied after each."""
    yield _shared_deployment
    erase_and_check_for_leaks(_shared_deployment.client, _shared_deployment.server)
