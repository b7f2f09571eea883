import json

from structlog.testing import capture_logs

from worker.models import hub
from worker.models.lanes import Lanes
from worker.profiles.loader import load_profile, resolve_profile
from worker.runtime.drift import reference_name
from worker.runtime.model_cache import ModelCache
from worker.switching.recorded import entry_of


def record_lite(store):
    lite = resolve_profile(load_profile("lite"))
    store.revisions.record_first(entry_of(lite, "lite"))
    return lite


def test_a_download_that_fails_in_a_switch_holds_up_only_the_switch(client, monkeypatch):
    store, lite = client.store, record_lite(client.store)
    embedder = lite.embedder.model_copy(update={"source": "owner/absent", "passage_prefix": "passage: "})
    calibration = lite.calibration.model_copy(update={"revision": embedder.fingerprint})
    other = lite.model_copy(update={"name": "other", "embedder": embedder, "calibration": calibration})
    store.revisions.start(entry_of(other, "other"), automatic=True)

    def broken_transfer(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr(hub, "hf_hub_download", broken_transfer)
    models = ModelCache(store, "rerank", Lanes(1))
    for _ in range(3):
        models.follow(store.revisions.state())
    assert list(models.serving) == [lite.id]
    assert "Cannot download" in models.errors[other.id]

    store.revisions.cancel()
    models.follow(store.revisions.state())
    assert (list(models.serving), models.errors) == ([lite.id], {})


def test_drift_is_measured_against_workers_of_the_same_precision(client, server):
    store, lite = client.store, record_lite(client.store)

    def load(precision):
        models = ModelCache(store, "search", Lanes(1, precision=precision))
        with capture_logs() as logs:
            models.load(lite.id, lite)
        return models.serving[lite.id].reranker, "logit_drift" in [line["event"] for line in logs]

    (fp32, first_drifted), (auto, second_drifted) = load("fp32"), load("auto")
    assert (fp32.precision, first_drifted, second_drifted) == ("fp32", False, False)
    assert server.redis.hlen("recallq:references") == len({fp32.precision, auto.precision})
    server.redis.hset("recallq:references", reference_name(auto), json.dumps([0] * 5))
    assert load("auto")[1]
