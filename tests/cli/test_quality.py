import json
from pathlib import Path

import pytest

from tests.support.checks import variant_of_lite
from tests.support.rig import wait_until
from tests.support.samples import BACKUP, BOOK, CAR, DIET, DINNER, RUNBOOK, ids
from tests.support.stem_layouts import make_stem_profile
from worker.evaluation.sets import read_set
from worker.profiles.loader import load_profile, resolve_profile

CONVERSATIONS = Path(__file__).parents[1] / "sets/conversations"


def write_set(folder, memories, turns):
    rows = {"memories": [memory.model_dump(mode="json") for memory in memories], "turns": turns}
    for name, own in rows.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps({"scope": "a"} | row) + "\n" for row in own))
    return folder


def test_evaluate_counts_each_kind_and_compares_two_profiles_with_no_deployment(cluster, tmp_path):
    turns = [
        {"message": DINNER, "language": "en", "facts": ["diet", "car"], "skills": []},
        {"message": "thanks!", "facts": []},
        {"message": BACKUP, "documents": ["runbook"]},
    ]
    folder = write_set(tmp_path, [DIET, CAR, BOOK, RUNBOOK], turns)
    strict = variant_of_lite(tmp_path / "strict.toml", calibration={"facts": {"threshold": 99}})
    command = ("evaluate", folder, "--against", strict)
    [report] = json.loads(cluster.run(*command, "--json", redis_url=f"unix://{folder}/none").stdout)["sets"]
    rows = {(row["kind"], row["subset"]): row for row in report["figures"]}
    assert list(rows) == [("facts", "all"), ("facts", "en"), ("skills", "all"), ("skills", "en")]
    expected = {"turns": 2, "cost": 3, "recall": 0.5, "precision": 1, "shortlist_recall": 1}
    assert rows["facts", "all"].items() >= expected.items()
    assert rows["skills", "all"].items() >= {"cost": 1, "turns_with_wrong_pick": 1}.items()
    assert report["comparison"][0].items() >= {"cost_difference": -3, "interval": [-6, 0]}.items()
    assert report["search"]["reranked"]["nDCG@10"] == 1
    assert "-6 to +0" in cluster.run(*command).stdout


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"message": DINNER, "facts": ["dite"]}, "turns.jsonl:1: facts: its scope has no fact"),
        ({"message": DINNER}, "turns.jsonl:1: has no labels"),
        ({"message": DINNER, "facts": ["diet"]}, "Fitting needs 10 turns"),
    ],
)
def test_calibrate_says_what_is_wrong_with_a_set_and_writes_nothing(cluster, tmp_path, turn, cause):
    output = tmp_path / "mine.toml"
    done = cluster.run("calibrate", write_set(tmp_path, [DIET], [turn]), "-o", output, check=False)
    assert (done.returncode, output.exists()) == (1, False)
    assert cause in done.stderr


def test_calibrate_ties_a_rule_to_new_models_and_reports_on_held_out_turns(cluster, tmp_path):
    unfitted, output = tmp_path / "unfitted.toml", tmp_path / "mine.toml"
    unfitted.write_text('extends = "lite"\nembedder.query_prefix = "q: "\nshortlist.facts = 4')
    done = cluster.run("calibrate", CONVERSATIONS, "--profile", unfitted, "-o", output, "--json")
    facts, skills = json.loads(done.stdout)["held_out"]
    assert min(facts["recall"], facts["precision"], skills["recall"]) > 0.7
    assert resolve_profile(load_profile(output)).revision != load_profile("lite").revision
    assert output.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_a_stem_deployment_gets_its_screen_from_traffic(cluster, tmp_path):
    client, output = cluster.client, tmp_path / "screened.toml"
    facts = list(read_set(CONVERSATIONS).memories["mara"].values())[:14]
    client.remember("alice", facts)
    del cluster.settings["profile"]
    cluster.start("rerank", profile=make_stem_profile(tmp_path))
    questions = [f"Who {' '.join(fact.text.split()[1:6])}?" for fact in facts]
    command = ("calibrate", "--from-traffic", "--target", 0.9, "-o", output)
    before = client.select("alice", questions[0])
    assert "more selected facts (about" in cluster.run(*command, check=False).stderr
    for question in questions[1:] * 2:
        client.select("alice", question)
    cluster.run(*command)
    cluster.run("profile", "apply", output)
    after = min((client.select("alice", questions[0]) for _ in range(3)), key=lambda one: one.pairs_scored)
    assert after.facts == before.facts != []
    assert after.pairs_scored < before.pairs_scored == 14


def test_a_screen_that_misses_its_target_switches_itself_off(cluster, tmp_path):
    client = cluster.client
    client.remember("alice", [DIET, CAR])
    blind = {"screen": {"audit_share": 0, "facts": {"base": -99}}}
    cluster.start("rerank", profile=variant_of_lite(tmp_path / "blind.toml", calibration=blind))
    assert ids(client.select("alice", DINNER)) == []
    for _ in range(7):
        assert ids(client.select("alice", DINNER, exhaustive=True)) == ["diet"]
    wait_until(lambda: cluster.store.status().audit.off)
    assert ids(client.select("alice", DINNER)) == ["diet"]
    assert "keeps 0.0% of" in cluster.run("status").stdout
