import json
import os
import re
import shutil
import subprocess
import sysconfig
from typing import get_args

import pytest

import recallq
from recallq import Client, Document, Fact, Selection, Skill, errors, extraction
from recallq.client import TurnOptions
from recallq.results import Fate, Status, WarningCode
from tasks import TASKS
from tests.support.reference import DOCS, PAGES
from tests.support.rig import clean_environment
from tests.support.samples import DIET
from tests.support.serving import TOKEN, serving
from worker.http.routes import router
from worker.profiles.loader import load_profile

ROOT = DOCS.parent


def examples(path, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```$", path.read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", PAGES)
def test_the_references_match_the_code(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run `python -m tests.support.reference`"


def test_the_clients_reference_names_all_that_there_is():
    page = (DOCS / "client.md").read_text()
    words = [*get_args(Status), *get_args(WarningCode), *get_args(Fate), *TurnOptions.__optional_keys__]
    words += [name for record in (Fact, Skill, Document, Selection) for name in record.model_fields]
    words += [name for name in vars(Client) if name[0] != "_"]
    words += [name for name in recallq.__all__ if hasattr(errors, name)]
    assert [word for word in words if not re.search(f"`{word}[`(]", page)] == []


def test_every_route_and_task_is_documented():
    routes = {f"{method} {route.path}" for route in router.routes for method in route.methods}
    assert set(re.findall(r"^\| `([A-Z]+ /\S+)`", (DOCS / "http.md").read_text(), re.MULTILINE)) == routes
    tasks = {name for name in TASKS if "wake" not in name}
    assert set(re.findall(r"^\| `(recallq\S+)`", (DOCS / "celery.md").read_text(), re.MULTILINE)) == tasks


def test_the_extraction_guide_has_the_packages_words_and_stores_a_models_answer(deployment, monkeypatch):
    page = DOCS / "memories.md"
    assert examples(page, "text").split() == extraction.INSTRUCTION.split()
    assert json.loads(examples(page, "json")) == extraction.SCHEMA

    def ask_model(prompt, schema):
        assert '"diet": "Alice is vegetarian' in prompt
        fact = {"text": "Alice eats fish.", "examples": ["Lunch?"], "replaces": ["diet"], "sensitive": False}
        assert fact.keys() == schema["properties"]["facts"]["items"]["properties"].keys()
        return json.dumps({"facts": [fact]})

    deployment.client.remember("carol", [DIET])
    monkeypatch.setenv("RECALLQ_REDIS_URL", deployment.url)
    exec(examples(page, "python"), names := {})
    [learnt] = names["learn"]("carol", "I have started eating fish", ask_model)
    assert deployment.client.get("carol", "diet").replaced_by == learnt
    assert "(pinned, #profile)" in run_shell(examples(page, "sh"), ROOT, redis_url=deployment.url)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors_of(target), (page.name, path, anchor)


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
