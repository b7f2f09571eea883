import json
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from recallq import Fact
from tests.support.samples import BACKUP, BOOK, DIET, DINNER, RUNBOOK
from worker.cli import app


@pytest.fixture
def shell(server):
    """Runs a command in this process, on a Redis without workers."""
    runner = CliRunner(env={"RECALLQ_REDIS_URL": server.url})
    return lambda *arguments: runner.invoke(app, arguments, catch_exceptions=False)


def test_the_shell_remembers_scores_searches_forgets_and_erases(deployment):
    run = deployment.run
    assert run("remember", "alice", DIET.text + "\x1b[2J", "--id", "diet", "--tag", "food").stdout == "diet\n"
    run("remember", "alice", BOOK.description, "--skill", BOOK.name, "--example", BOOK.examples[0])
    shown = run("turn", "alice", DINNER, "--explain").stdout
    assert DIET.text + "\\x1b[2J" in shown
    assert "book-table" in shown
    selection = json.loads(run("turn", "alice", DINNER, "--tag", "food", "--json").stdout)
    assert ([fact["id"] for fact in selection["facts"]], selection["skills"]) == (["diet"], [])
    shared = run("turn", "bob", DINNER, "--also", "alice", "--limit", "0", "--prompt").stdout
    assert ('<skill name="book-table">' in shared, DIET.text in shared) == (True, False)

    deployment.client.remember("alice", [RUNBOOK])
    deployment.client.wait_embedded("alice")
    assert "verified backup" in run("search", "alice", BACKUP, "--limit", "1").stdout
    assert run("forget", "alice", "diet", "unknown").stdout == "Forgot 1 of 2.\n"
    assert run("erase", "alice", check=False).returncode == 1
    assert json.loads(run("erase", "alice", "--yes", "--json").stdout) == {"erased": 2}


def test_the_shell_retires_restores_lists_and_counts(shell, client):
    shell("remember", "alice", "In Brno", "--id", "old", "--pinned", "--created-at", "2020-01-02T12:00Z")
    shell("remember", "alice", "In Graz", "--id", "new", "--replaces", "old", "--metadata", '{"by": "me"}')
    assert client.get("alice", "new").metadata == {"by": "me"}
    assert "2020-01-02  fact  old  In Brno (pinned, replaced by new)" in shell("list", "alice").stdout
    shell("update", "alice", "old", "--clear", "replaced-by", "--no-pinned", "--tag", "home")
    assert client.get("alice", "old") == Fact(id="old", text="In Brno", tags=["home"])
    assert [one["id"] for one in json.loads(shell("list", "alice", "--tag", "home", "--json").stdout)] == [
        "old"
    ]
    assert shell("list", "alice", "--kind", "skill").stdout == "No memory matches.\n"
    assert (shell("count", "alice").stdout, shell("list").stdout) == ("2\n", "alice\n")
    assert shell("--version").stdout == f"recallq {version('recallq')}\n"


@pytest.mark.parametrize("command", [["turn", "hi"], ["search", "hi"], ["list"], ["duplicates"]])
def test_a_mistyped_scope_is_named(shell, client, command):
    client.remember("alice", [DIET])
    done = shell(command[0], "Alcie", *command[1:])
    message = "recallq: the scope 'Alcie' holds no memories. Did you mean 'alice'?\n"
    assert (done.exit_code, done.stdout, done.stderr) == (1, "", message)


def test_an_error_is_one_line_and_a_failing_status(cluster):
    done = cluster.run("remember", "alice", " ", check=False)
    assert (done.returncode, done.stderr) == (1, "recallq: text: is blank\n")
    assert "RECALLQ_LANES" in cluster.run("turn", "alice", "hi", check=False, lanes="many").stderr
    cluster.client.remember("alice", [DIET])
    expired = cluster.run("turn", "alice", "hi", "--deadline", "0.01", check=False)
    assert (expired.returncode, "expired" in expired.stdout) == (1, True)
