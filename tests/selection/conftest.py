import pytest

from worker.loaded import load_models
from worker.models.session import Lanes
from worker.profile import load_profile, resolve_profile


@pytest.fixture(scope="package")
def lite():
    return load_models(resolve_profile(load_profile("lite")), Lanes())
