import json

from tests.support.samples import BACKUP, BOOK, DIET, DINNER, RUNBOOK


def test_the_shell_remembers_scores_searches_forgets_and_erases(deployment):
    run = deployment.run
    assert run("remember", "alice", DIET.text + "\x1b[2J", "--id", "diet", "--tag", "food").stdout == "diet\n"
    run("remember", "alice", BOOK.description, "--skill", BOOK.name, "--example", BOOK.examples[0])
    shown = run("turn", "alice", DINNER, "--explain").stdout
    assert DIET.text + "\\x1b[2J" in shown
    assert "book-table" in shown
    selection = json.loads(run("turn", "alice", DINNER, "--tag", "food", "--json").stdout)
    assert ([fact["id"] for fact in selection["facts"]], selection["skills"]) == (["diet"], [])

    deployment.client.remember("alice", [RUNBOOK])
    deployment.client.wait_embedded("alice")
    assert "verified backup" in run("search", "alice", BACKUP, "--limit", "1").stdout
    assert run("forget", "alice", "diet", "unknown").stdout == "Forgot 1 of 2.\n"
    assert run("erase", "alice", check=False).returncode == 1
    assert json.loads(run("erase", "alice", "--yes", "--json").stdout) == {"erased": 2}


def test_an_error_is_one_line_and_a_failing_status(cluster):
    done = cluster.run("remember", "alice", " ", check=False)
    assert (done.returncode, done.stderr) == (1, "recallq: text: is blank\n")
    assert "RECALLQ_LANES" in cluster.run("turn", "alice", "hi", check=False, lanes="many").stderr
    cluster.client.remember("alice", [DIET])
    expired = cluster.run("turn", "alice", "hi", "--deadline", "0.01", check=False)
    assert (expired.returncode, "expired" in expired.stdout) == (1, True)
