import json


def test_import_keeps_the_good_rows_names_the_bad_and_can_be_rerun(cluster, tmp_path):
    path = tmp_path / "[red]\x1b[2J.csv"
    path.write_text("text;expires_at\nTea;04/03/2231\nCoffee;soon\n")
    for _ in range(2):
        done = cluster.run("import", path, "--scope", "alice", "--dates", "day-first", "--json", check=False)
        assert done.returncode == 1
        assert "[red]\\x1b[2J.csv:3: expires_at: is not a whole date" in done.stderr
        report = json.loads(done.stdout)
        assert (report["imported"], report["bad"], report["bad_rows"][0]["place"]) == (1, 1, f"{path}:3")
        assert [(fact.text, fact.expires_at.month) for fact in cluster.client.memories("alice")] == [
            ("Tea", 3)
        ]


def test_a_folder_is_embedded_by_the_time_import_returns_and_survives_an_export(deployment, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/deploy.md").write_text("# Deploying\n\nBack up the database before a migration.")
    client = deployment.client
    client.remember("bob", [{"text": "Bob drives."}])
    assert (
        deployment.run("import", tmp_path / "notes", "--scope", "alice", "--wait").stdout
        == "Imported 1 row.\n"
    )
    client.wait_embedded("alice", timeout=0)
    before = list(client.memories("alice"))

    deployment.run("export", "--scope", "alice", "--output", tmp_path / "backup.jsonl")
    client.erase("alice")
    assert deployment.run("import", tmp_path / "backup.jsonl").stdout == "Imported 1 row.\n"
    assert list(client.memories("alice")) == before
    assert [json.loads(line)["scope"] for line in deployment.run("export").stdout.splitlines()] == [
        "alice",
        "bob",
    ]


def test_an_export_that_fails_says_why_and_keeps_the_older_file(cluster, server, tmp_path):
    done = cluster.run("export", "--output", tmp_path / "absent/backup.jsonl", check=False)
    assert (done.returncode, "No such file or directory" in done.stderr) == (1, True)
    (tmp_path / "backup.jsonl").write_text("older")
    server.kill()
    assert cluster.run("export", "--output", tmp_path / "backup.jsonl", check=False).returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]
