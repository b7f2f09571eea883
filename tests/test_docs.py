import os
import re
import subprocess
import sysconfig
from typing import get_args

import pytest

from recallq.results import Status, WarningCode
from tests.reference import DOCS, PAGES
from tests.rig import clean_environment
from tests.workers.samples import DIET

ROOT = DOCS.parent


def examples(path, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```$", path.read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", PAGES)
def test_the_references_match_the_code(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run `python -m tests.reference`"


def test_every_status_and_warning_is_documented():
    page = (DOCS / "client.md").read_text()
    assert [word for word in get_args(Status) + get_args(WarningCode) if f"`{word}`" not in page] == []


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *DOCS.glob("*.md")] if examples(page, "python")],
    ids=lambda page: page.name,
)
def test_python_examples_run(deployment, monkeypatch, page):
    monkeypatch.setenv("RECALLQ_REDIS_URL", deployment.url)
    exec(examples(page, "python"), names := {})
    for name, example in names.items():
        if name.startswith("test_"):
            example(deployment.client)
    assert any(deployment.client.scopes())


def test_the_switching_guide_runs_word_for_word(cluster, tmp_path):
    cluster.client.remember("alice", [DIET])
    cluster.start("embed")
    cluster.start("bulk")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = clean_environment(redis_url=cluster.url) | {"PATH": path}
    script = examples(DOCS / "switching.md", "sh")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True, timeout=300)
    state = cluster.store.revisions.state()
    assert (state.active.name, state.previous.name) == ("lite", "lite")
    assert state.active.profile != state.previous.profile
