import os
import re
import shutil
import subprocess
import sysconfig
from typing import get_args

import pytest

from recallq.results import Status, WarningCode
from tests.support.reference import DOCS, PAGES
from tests.support.rig import clean_environment
from tests.support.samples import DIET
from tests.support.serving import TOKEN, serving
from worker.profiles.loader import load_profile

ROOT = DOCS.parent


def examples(path, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```$", path.read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", PAGES)
def test_the_references_match_the_code(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run `python -m tests.support.reference`"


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


def run_shell(script, folder, **settings):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = clean_environment(**settings) | {"PATH": path, "NO_PROXY": "127.0.0.1"}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment, text=True, timeout=300)


def test_the_import_guide_runs_word_for_word(deployment, tmp_path):
    run_shell(examples(DOCS / "import.md", "sh"), tmp_path, redis_url=deployment.url)
    assert (tmp_path / "alice.jsonl").read_text().count('"sensitive": true') == 1


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_http_guide_runs_word_for_word(deployment, tmp_path):
    calls = examples(DOCS / "http.md", "sh").partition("recallq serve\n")[2]
    with serving(deployment.url) as api:
        assert '"facts":[{"id":"diet"' in run_shell(f"URL={api.url}\n{calls}", tmp_path, api_token=TOKEN)


def test_the_profile_example_loads(tmp_path):
    (path := tmp_path / "mine.toml").write_text(examples(DOCS / "profiles.md", "toml"))
    assert load_profile(path).calibration.skills.threshold == -3.5


def test_the_switching_guide_runs_word_for_word(cluster, tmp_path):
    cluster.client.remember("alice", [DIET])
    cluster.start("embed", "bulk")
    run_shell(examples(DOCS / "switching.md", "sh"), tmp_path, redis_url=cluster.url)
    state = cluster.store.revisions.state()
    assert (state.active.name, state.previous.name) == ("lite", "lite")
    assert state.active.profile != state.previous.profile
