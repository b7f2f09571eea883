import pytest

from worker.models.lanes import Lanes
from worker.profiles.loaded import load_models
from worker.profiles.loader import load_profile, resolve_profile


@pytest.fixture(scope="package")
def lite():
    return load_models(resolve_profile(load_profile("lite")), Lanes())
