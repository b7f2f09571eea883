"""Planted bugs, which show that the checks can fail. Each is one edit to a copy of the source."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from chaos.violations import Check

ROOT = Path(__file__).parents[1]
_FAULTS = 12


class Plant(NamedTuple):
    fault: str  # the kind that strikes while it is planted
    caught_by: set[Check]  # whichever of these meets the damage first
    file: str
    right: str
    wrong: str


_LUA = "client/recallq/store/lua"

PLANTS = {
    "no-fence": Plant(
        "pause_embedding",
        {"forgotten"},
        f"{_LUA}/queues.lua",
        "holder and holder:match('^%S+') == token",
        "true",
    ),
    "forget-leaves-vector": Plant(
        "repeat_messages",
        {"forgotten", "turns"},  # The stray vector also hides a fact that still lacks one.
        f"{_LUA}/removal.lua",
        "call('HDEL', embedded.key(generation, epoch, kind), version)",
        "call('HEXISTS', embedded.key(generation, epoch, kind), version)",
    ),
    "edit-keeps-vector": Plant(
        "repeat_messages",
        {"vectors", "turns"},  # A fact with fewer vectors than texts is not found.
        f"{_LUA}/writing.lua",
        "if value and same_content then",
        "same_content = same_content or new.kind ~= 'd' if value and same_content then",
    ),
    "no-sweeper": Plant(
        "kill_worker", {"progress"}, "worker/runtime/process.py", "self.store.sweep()", "False"
    ),
    "stale-index": Plant(
        "repeat_messages", {"turns"}, f"{_LUA}/changes.lua", "call('LRANGE', log, 0, position)", "{}"
    ),
    "no-persistence": Plant(
        "restart_redis",
        {"acknowledged", "turns", "resends"},
        "worker/operations/private_redis.py",
        '"appendonly": "yes"',
        '"appendonly": "no"',
    ),
    "text-in-log": Plant(
        "repeat_messages",
        {"logs"},
        "tasks/turns.py",
        "log.info(event,",
        "log.info(event, request=claim.job.request,",
    ),
    "resend-runs-twice": Plant(
        "lose_client_replies",
        {"resends"},
        f"{_LUA}/answers.lua",
        "if kept then return",
        "if false then return",
    ),
    "resent-claim-takes-another": Plant(
        "lose_claim_reply",
        {"resends"},
        f"{_LUA}/jobs.lua",
        "if call('ZSCORE', keys.leases(queue), args.token) then",
        "if false then",
    ),
    "switch-ignores-edits": Plant(
        "edit_in_switch", {"switches"}, f"{_LUA}/writing.lua", "call('DEL', keys.caught_up())", ""
    ),
    "expired-stay-shortlisted": Plant(
        "expire_in_bulk", {"turns"}, "worker/index/vectors.py", "self._expires > time.time()", "True"
    ),
    "declares-its-queue": Plant(
        "start_on_full_redis", {"progress"}, "worker/runtime/app.py", "no_declare=True", "no_declare=False"
    ),
    "ready-when-full": Plant(
        "fill_redis", {"turns"}, "client/recallq/store/workers.py", "needs_room=True", "needs_room=False"
    ),
    "no-rotation": Plant(
        "noisy_scope",
        {"fairness"},
        f"{_LUA}/queues.lua",
        "  call('ZREM', keys.ready(queue), epoch)\n  queues.refresh(queue, epoch)",
        "  queues.refresh(queue, epoch)",
    ),
    "no-headroom": Plant("noisy_scope", {"fairness"}, f"{_LUA}/room.lua", "if limit == 0 or", "if true or"),
}


def is_caught(name: str, seed: int) -> bool:
    """Run the harness, clients and workers alike, on source that has the bug."""
    plant = PLANTS[name]
    with tempfile.TemporaryDirectory(prefix="recallq-planted-") as folder:
        copy = Path(folder)
        for package in ("client/recallq", "worker", "tasks"):
            shutil.copytree(ROOT / package, copy / package)
        source = (copy / plant.file).read_text()
        if source.count(plant.right) != 1:
            sys.exit(f"{plant.file} must hold {plant.right!r} once; bring chaos/plants.py up to date")
        (copy / plant.file).write_text(source.replace(plant.right, plant.wrong))
        path = os.pathsep.join(map(str, (copy, copy / "client", ROOT)))
        arguments = [f"--seed={seed}", f"--faults={_FAULTS}", f"--only={plant.fault}"]
        command = [sys.executable, "-P", "-m", "chaos", *arguments]
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.PIPE, text=True
        )
    caught = any(done.stdout.startswith(f"violated {check}:") for check in plant.caught_by)
    print(f"{name} was {'' if caught else 'NOT '}caught: {done.stdout[:200].strip()}", flush=True)
    return caught
