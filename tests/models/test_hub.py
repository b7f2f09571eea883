"""Downloads, through the Hub's real client, from a small local stand-in for the Hub."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from recallq.errors import ModelError
from worker.models.hub import download

COMMIT = "c0ffee" + "0" * 34
SCRIPT = """
import sys, threading
from recallq.errors import ModelError
from worker.models.files import resolve
from worker.models.specs import EmbedderSpec
for source in sys.argv[1:]:
    try:
        print("resolved", resolve(EmbedderSpec(source=source, weights="model.onnx")).commit)
    except ModelError as error:
        print("refused", error)
print("threads", threading.active_count())
"""


@pytest.fixture
def hub(lookup_model, tmp_path):
    """Serves one model under any name, but answers `status/NNN` with that status."""
    lookup_model(np.ones((8, 4)))
    downloads = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, owner, repository, *_, name = self.path.split("/")
            found = owner != "status" and "/resolve/" in self.path and (tmp_path / name).exists()
            body = (tmp_path / name).read_bytes() if found else b""
            self.send_response(200 if found else int(repository) if owner == "status" else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            git_hash = hashlib.sha1(b"blob %d\0" % len(body) + body)
            self.send_header(
                "ETag", (git_hash if name.endswith(".json") else hashlib.sha256(body)).hexdigest()
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            if body := self.do_HEAD():
                downloads.append(self.path.split("/")[-1])
                self.wfile.write(body[::-1] if "/garbled/" in self.path else body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.downloads = downloads
        yield server
        server.shutdown()


@pytest.fixture
def start(hub, tmp_path):
    """Starts a process that resolves models from the stand-in, with caches of its own."""
    environment = {
        "HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "TQDM_POSITION": "-1",  # Draws the bar even without a terminal.
        "PYTHONPATH": os.pathsep.join(sys.path),
    }

    def launch(*sources, **variables):
        command = [sys.executable, "-c", SCRIPT, *sources]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, env=environment | variables, text=True, **pipes)

    return launch


def test_workers_that_start_together_download_once_with_progress_and_keep_no_thread(hub, start):
    outputs = [worker.communicate()[0] for worker in [start("owner/model") for _ in range(3)]]
    assert all(f"resolved {COMMIT}\nthreads 1" in output for output in outputs)
    assert sorted(hub.downloads) == ["model.onnx", "tokenizer.json"]
    assert "100%" in "".join(outputs)


def test_a_warm_cache_works_without_the_hub_and_is_mended_with_it_though_nothing_is_pinned(
    hub, start, tmp_path
):
    start("owner/model").communicate()
    assert f"resolved {COMMIT}" in start("owner/model", HF_HUB_OFFLINE="1").communicate()[0]

    graph, tokenizer = (
        next(tmp_path.rglob(f"snapshots/*/{name}")) for name in ("model.onnx", "tokenizer.json")
    )
    # As after a download through Xet, the graph's blob leads on to a shared store with names of its own.
    blob, shared = graph.resolve(), tmp_path / ("ab" * 32)
    shared.write_bytes(blob.read_bytes()[:-1])
    blob.unlink()
    blob.symlink_to(shared)
    tokenizer.write_bytes(b"")
    assert "is damaged, and cannot be downloaded" in start("owner/model", HF_HUB_OFFLINE="1").communicate()[0]
    assert f"resolved {COMMIT}" in start("owner/model").communicate()[0]
    assert all(path.read_bytes() == (tmp_path / path.name).read_bytes() for path in (graph, tokenizer))


def test_a_failure_inside_xet_is_a_model_error(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr("worker.models.hub.hf_hub_download", fail)
    with pytest.raises(ModelError, match=r"the transfer failed .*CAS service error"):
        download("owner/model", COMMIT, "model.onnx")


def test_a_failed_download_says_what_to_do(start):
    advice = {"status/403": "set HF_TOKEN", "status/404": "no such repository", "a/b/c": "absolute path"}
    advice["garbled/model"] = "arrives damaged"
    output = start(*advice).communicate()[0]
    refusals = [line for line in output.splitlines() if line.startswith("refused")]
    for (source, words), line in zip(advice.items(), refusals, strict=True):
        assert f"model.onnx of {source}" in line
        assert words in line
    assert "recallq models pull" in start("owner/model", HF_HUB_OFFLINE="1").communicate()[0]
