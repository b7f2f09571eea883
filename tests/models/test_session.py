import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from recallq.errors import ModelError
from worker.models.embedder import Embedder
from worker.models.files import prepare
from worker.models.lanes import Lanes, OutOfTime, usable_cores
from worker.models.session import RunOptions, Session
from worker.models.tokens import TokenRow, Tokens

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's scheduler")


@pytest.fixture
def session(layouts, two_lanes):
    return Session(prepare(layouts.reranker), two_lanes, "published")


def row(tokens):
    return TokenRow([1000] * tokens, [0] * tokens)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "400000 100000"}, 4),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        (
            "4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "2", "cpu,cpuacct/cpu.cfs_period_us": "1"},
            2,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_usable_cores_follow_affinity_and_the_tightest_quota(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    for name, text in {"../../../proc/self/cgroup": membership, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


def test_a_deadline_stops_a_running_pass_and_frees_the_lane(session):
    lanes, endings = Lanes(1), []

    def long_pass(_, options):
        try:
            session.run([row(3000)], options)
        except ModelError as error:
            endings.append(str(error))

    assert lanes.map(long_pass, range(3), time.monotonic() + 0.3) == [None] * 3
    assert lanes.map(lambda word, _: word, ["free"], None) == ["free"]
    assert len(endings) == 1
    assert "terminate" in endings[0]


def test_a_failing_pass_raises_a_model_error_in_the_caller(session, two_lanes):
    with pytest.raises(ModelError, match="failed on 1 x 9000 tokens"):
        two_lanes.map(session.run, [[row(5)], [row(9000)]], None)


def test_memory_is_handed_back_after_a_long_input(session):
    before = psutil.Process().memory_info().rss
    session.run([row(2000)], RunOptions())  # One layer's attention scores alone take 192 MB.
    assert psutil.Process().memory_info().rss - before < 100e6


def test_very_long_passes_run_one_at_a_time(session, two_lanes, monkeypatch):
    running, most = [], []

    def run(outputs, feed, options):
        running.append(1)
        time.sleep(0.1)
        most.append(len(running))
        running.pop()
        return [np.zeros((1, 1))]

    monkeypatch.setattr(session._session, "run", run)
    for tokens, together in ((1025, 1), (1024, 2)):
        two_lanes.map(session.run, [[row(tokens)]] * 2, None)
        assert max(most) == together


def test_tokenising_stops_at_the_deadline():
    lanes, read, late = Lanes(1), [], threading.Event()
    with pytest.raises(OutOfTime):
        lanes.read(lambda text: read.append(late.wait()), ["a" * 1000] * 50, time.monotonic() + 0.1)
    late.set()
    lanes.map(lambda *_: None, [None], None)
    assert len(read) <= 1


@linux
def test_background_lanes_tokenise_and_run_at_idle_priority_and_the_caller_does_not(models, monkeypatch):
    embedder, seen = Embedder(models("lite")[0].spec, Lanes(1, background=True)), set()

    def watch(owner, name):
        work = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *args: seen.add((name, os.sched_getscheduler(0))) or work(*args)
        )

    watch(Tokens, "ids")
    watch(Session, "run")
    embedder.embed_passages(["bees " * 1000])
    assert seen == {("ids", os.SCHED_IDLE), ("run", os.SCHED_IDLE)}
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    script = """
import os, sys
def report(event, args):
    if event == "import" and args[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(report)
import worker.models.embedder
"""
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1\n"
