import pytest

from recallq.errors import ProfileError
from worker.profiles.loader import BUILT_IN, dump_profile, load_profile
from worker.profiles.profile import misfit


@pytest.fixture
def written(tmp_path):
    def load(text):
        (path := tmp_path / "mine.toml").write_bytes(text.encode())
        return load_profile(path)

    return load


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_profile_fits_its_models_and_survives_a_dump(name, written):
    profile = load_profile(name)
    assert misfit(profile) is None
    assert written(dump_profile(profile)) == profile


def test_a_profile_changes_only_what_it_names_and_false_unsets(written):
    lite = load_profile("lite")
    mine = written('\ufeffextends = "lite"\r\nsearch.answer = false\r\ncalibration.facts.threshold = 0.7\r\n')
    assert (mine.name, mine.search.answer, mine.calibration.facts.threshold) == ("mine", None, 0.7)
    assert mine.calibration.facts.relevance == lite.calibration.facts.relevance
    assert (mine.revision, mine.traffic_id) == (lite.revision, lite.traffic_id)
    assert mine.id != lite.id


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "lite"\nembedder.query_prefix = "q: "', "calibration.revision"),
        ('extends = "lite"\nreranker.source = "other/model"', "calibration.reranker"),
        ('extends = "stem"\nreranker.source = "other/model"', "calibration.reranker"),
    ],
)
def test_a_calibration_never_meets_other_models(written, text, cause):
    assert cause in misfit(written(text))


def test_plain_thresholds_may_meet_another_embedder(written):
    assert misfit(written('extends = "stem"\nembedder.source = "other/model"')) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "mine.toml"', "extends"),
        ('extends = "light"', "Cannot read the profile"),
        ('extends = "lite"\ncalibration.facts.treshold = 1', "calibration.facts.treshold"),
        ('extends = "lite"\ncalibration.facts.threshold = nan', "calibration.facts.threshold"),
        ('extends = "lite"\ncalibration.facts.threshold = 1.75', "threshold must be a probability"),
        (
            'extends = "lite"\ncalibration.facts.window = 1',
            "calibration.facts.window: .* `recallq calibrate`",
        ),
        ('extends = "lite"\nqueries.focus.below_words = 4', "queries.focus: the window rule is gone"),
        ("[embedder", "not TOML"),
        ("", "embedder: Field required"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(written, text, cause):
    with pytest.raises(ProfileError, match=cause):
        written(text)
