"""A logit profile's screen, on a real worker. `lite`'s models stand in for Stem's."""

import tomli_w

from recallq import Fact
from tests.support.rig import wait_until
from tests.support.samples import BACKGROUND
from worker.profiles.loader import load_profile

QUESTIONS = [f"Who {' '.join(text.split()[2:])[:-1]}?" for text in BACKGROUND]
TARGET = 0.9  # so that 30 picks are evidence enough


def start(cluster, tmp_path, ceiling=None, **settings):
    lite, path = load_profile("lite"), tmp_path / "logits.toml"
    calibration = {"reranker": lite.reranker.fingerprint, "revision": lite.revision}
    if ceiling:
        calibration["screen"] = {"target": TARGET, "audit_share": 0.5, "facts": ceiling}
    models = lite.model_dump(mode="json", include={"embedder", "reranker"}, exclude_none=True)
    path.write_text(tomli_w.dumps(models | {"calibration": calibration}))
    cluster.client.remember("alice", [Fact(text=text) for text in BACKGROUND])
    cluster.settings["profile"] = path
    cluster.start("rerank", **settings)


def ask_all(cluster):
    return [cluster.client.select("alice", question) for question in QUESTIONS]


def picks(selections):
    return [[fact.id for fact in selection.facts] for selection in selections]


def test_a_profile_with_no_screen_fits_its_own(cluster, tmp_path):
    start(cluster, tmp_path)
    before = ask_all(cluster)
    assert {selection.pairs_scored for selection in before} == {len(BACKGROUND)}
    wait_until(lambda: ask_all(cluster) and cluster.store.status().audit.fitted)
    after = ask_all(cluster)
    assert picks(after) == picks(before)
    assert sum(selection.pairs_scored for selection in after) < 0.4 * len(BACKGROUND) ** 2


def test_a_screen_that_falls_short_is_dropped_and_fitted_anew(cluster, tmp_path):
    start(cluster, tmp_path, ceiling={"base": -99})
    wait_until(lambda: ask_all(cluster) and cluster.store.status().audit.off)
    unscreened = ask_all(cluster)
    assert all(picks(unscreened))
    wait_until(lambda: ask_all(cluster) and not cluster.store.status().audit.off)
    assert cluster.store.status().audit.fitted
    assert picks(ask_all(cluster)) == picks(unscreened)


def test_with_the_setting_off_only_an_operator_fits_a_screen(cluster, tmp_path):
    start(cluster, tmp_path, ceiling={"base": -99}, auto_screen="false")
    output = tmp_path / "screened.toml"
    command = ("calibrate", "--from-traffic", "--target", TARGET, "-o", output)
    wait_until(lambda: ask_all(cluster) and cluster.store.status().audit.off)
    assert "more selected facts (about" in cluster.run(*command, check=False).stderr
    before = [ask_all(cluster) for _ in range(9)][-1]
    assert cluster.store.status().audit.model_dump(include={"off", "fitted"}) == {"off": True, "fitted": ""}
    cluster.run(*command)
    cluster.run("profile", "apply", output)
    after = ask_all(cluster)
    assert picks(after) == picks(before)
    assert min(selection.pairs_scored for selection in after) < len(BACKGROUND)
