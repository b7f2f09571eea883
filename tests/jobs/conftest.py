import pytest

from tests.support.job_steps import SteppedWorker
from worker.models.lanes import Lanes
from worker.profiles.loaded import load_models
from worker.profiles.loader import load_profile, resolve_profile


@pytest.fixture(scope="package")
def lite():
    return load_models(resolve_profile(load_profile("lite")), Lanes())


@pytest.fixture
def worker(client, lite, monkeypatch):
    """Its steps are as short as can be: one page, or one pass of the embedder."""
    monkeypatch.setattr("worker.jobs.preparation.STEP_SECONDS", 0)
    return SteppedWorker(client, lite)
