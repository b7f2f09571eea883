"""A handle on the peers, which run in an environment of their own and rest between calls."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

from worker.models.lanes import usable_cores


class Peers:
    """Each call gives every peer the same work, one after another, and returns the milliseconds of each."""

    def __enter__(self) -> Self:
        python = Path(os.environ.get("RECALLQ_PEERS_PYTHON", ".venv-peers/bin/python"))
        if not python.exists():
            raise SystemExit(
                f"{python} is missing. Install benchmarks/requirements.txt in an environment of its own, "
                "and set RECALLQ_PEERS_PYTHON to its interpreter."
            )
        script = Path(__file__).with_name("peers_server.py")
        # -P keeps this folder off the path, where its modules could shadow the peers' own.
        command = [python, "-P", script, str(usable_cores()), user_cache_path("recallq") / "peers"]
        self._log = tempfile.TemporaryFile("w+")
        self._server = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, text=True
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._server.terminate()
        self._server.communicate()
        self._log.close()

    def tune(self, job: str, samples: Sequence[Sequence]) -> dict[str, int]:
        """Have each peer find its fastest batch size for work like this, and use it from now on."""
        return self._ask("tune", job, samples)

    def time(self, job: str, items: Sequence) -> dict[str, float]:
        """`job` is "rerank", of pairs, or "embed", of texts."""
        return self._ask("time", job, items)

    def _ask(self, *request: object) -> dict:
        print(json.dumps(request), file=self._server.stdin, flush=True)
        if not (answer := self._server.stdout.readline()):
            self._log.seek(0)
            raise SystemExit(f"The peers stopped:\n{self._log.read()[-3000:]}")
        return json.loads(answer)
