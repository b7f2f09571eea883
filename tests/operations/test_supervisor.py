import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from recallq import Unavailable
from recallq.settings import Settings
from worker.operations import private_redis, supervisor


def test_a_child_that_keeps_failing_is_restarted_ever_later_until_it_has_run_for_a_while(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(supervisor, "time", clock)
    up = supervisor.Supervisor(Settings(), {})
    up._workers.append(child := supervisor._Child("the worker", ["false"], os.environ))
    with capture_logs() as logs:
        for clock.now in range(124):
            child.process.wait()
            up.restart_the_dead()
        assert [line["after_seconds"] for line in logs] == [0, 1, 2, 4, 8, 16, 32, 60]
        for clock.now in (200, 300):
            child.process.wait()
            up.restart_the_dead()
    child.process.wait()
    assert logs[-1]["after_seconds"] == 0
    assert logs[-1]["cause"].startswith("the worker failed")


def test_up_quotes_why_its_redis_cannot_start(folder):
    (folder / "dump.rdb").write_text("not a snapshot")
    (folder / "appendonly.aof").write_text("not an append-only file")
    environment = os.environ | {"RECALLQ_DATA_DIR": str(folder)}
    done = subprocess.run(
        [sys.executable, "-m", "worker", "up"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "redis.log ends with: " in done.stderr
    assert "appendonly.aof" in done.stderr


def test_redis_6_is_refused_before_it_starts_and_a_newer_valkey_is_preferred(tmp_path, monkeypatch):
    def install(name, banner):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{banner}'\n")
        (tmp_path / name).chmod(0o700)

    def make():
        root = Path(__file__).parents[2]
        return subprocess.run(["make", "redis"], cwd=root, capture_output=True, text=True)

    for tool in ("make", "grep", "cut", "id"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))
    install("redis-server", "Redis server v=6.0.16 sha=00000000:0 bits=64")
    with pytest.raises(Unavailable, match=r"version 6\.0\.16; use Redis 7"):
        private_redis.command(Path("unused.sock"))
    assert "v=6.0.16 is too old" in make().stderr

    install("valkey-server", "Valkey server v=10.1.0 sha=00000000:0 bits=64")
    assert private_redis.command(Path("unused.sock"))[0].endswith("valkey-server")
    assert make().returncode == 0
