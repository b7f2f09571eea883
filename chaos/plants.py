"""Planted bugs, which show that the checks can fail. Each is one edit to a copy of the source."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from chaos.violations import Check

_ROOT = Path(__file__).parents[1]


class Plant(NamedTuple):
    caught_by: set[Check]  # whichever of these meets the damage first
    file: str
    right: str
    wrong: str


PLANTS = {
    "no-fence": Plant(
        {"forgotten"},
        "client/recallq/store/lua/queues.lua",
        "holder and holder:match('^%S+') == token",
        "true",
    ),
    "forget-leaves-vector": Plant(
        {"forgotten", "turns"},  # The stray vector also hides a fact that still lacks one.
        "client/recallq/store/lua/removal.lua",
        "call('HDEL', embedded.key(generation, epoch, kind), version)",
        "call('HEXISTS', embedded.key(generation, epoch, kind), version)",
    ),
    "edit-keeps-vector": Plant(
        {"vectors"},
        "client/recallq/store/records.py",
        "content = [memory.text]",
        "content = [memory.id, str(memory.sensitive)]",
    ),
    "no-sweeper": Plant({"progress"}, "worker/runtime/process.py", "self.store.sweep()", "False"),
    "stale-index": Plant(
        {"turns"}, "client/recallq/store/lua/changes.lua", "call('LRANGE', log, 0, position)", "{}"
    ),
    "no-persistence": Plant(
        {"acknowledged", "turns"},
        "worker/operations/private_redis.py",
        '"appendonly": "yes"',
        '"appendonly": "no"',
    ),
    "text-in-log": Plant(
        {"logs"}, "tasks/turns.py", "log.info(event,", "log.info(event, request=job.request,"
    ),
}


def run_planted(plant: Plant, arguments: Sequence[str]) -> str:
    """Run the harness, clients and workers alike, on source that has the bug. Returns its output."""
    with tempfile.TemporaryDirectory(prefix="recallq-planted-") as folder:
        copy = Path(folder)
        for package in ("client/recallq", "worker", "tasks"):
            shutil.copytree(_ROOT / package, copy / package)
        source = (copy / plant.file).read_text()
        if source.count(plant.right) != 1:
            sys.exit(f"{plant.file} must hold {plant.right!r} once; bring chaos/plants.py up to date")
        (copy / plant.file).write_text(source.replace(plant.right, plant.wrong))
        path = os.pathsep.join(map(str, (copy, copy / "client", _ROOT)))
        command = [sys.executable, "-P", "-m", "chaos", *arguments]
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout
