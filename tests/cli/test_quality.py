import json
import re
from pathlib import Path

import pytest

from tests.support.checks import variant_of_lite
from tests.support.samples import BACKUP, BOOK, CAR, DIET, DINNER, RUNBOOK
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
    strict = variant_of_lite(tmp_path / "strict.toml", calibration={"facts": {"threshold": 0.999}})
    command = ("evaluate", folder, "--against", strict)
    [report] = json.loads(cluster.run(*command, "--json", redis_url=f"unix://{folder}/none").stdout)["sets"]
    rows = {(row["kind"], row["subset"]): row for row in report["figures"]}
    assert list(rows) == [("facts", "all"), ("facts", "en"), ("skills", "all"), ("skills", "en")]
    expected = {
        "turns": 2,
        "cost": 20,
        "picks_a_turn": 0.5,
        "recall_by_cosine": 0.25,
        "recall": 0.5,
        "precision": 1,
        "shortlist_recall": 1,
    }
    assert rows["facts", "all"].items() >= expected.items()
    assert rows["skills", "all"].items() >= {"cost": 1, "turns_with_wrong_pick": 1}.items()
    assert report["comparison"][0].items() >= {"cost_difference": -20, "interval": [-40, 0]}.items()
    assert report["search"]["reranked"]["nDCG@10"] == 1
    printed = cluster.run(*command, "--mistakes").stdout
    assert "-40 to +0" in printed
    assert re.search(r"miss +a +Find us .* car +Alice drives .* below_threshold", printed)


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


def test_calibrate_ties_a_rule_to_new_models_and_holds_it_to_a_number_of_facts(cluster, tmp_path):
    unfitted, output = tmp_path / "unfitted.toml", tmp_path / "mine.toml"
    unfitted.write_text('extends = "lite"\nreranker.max_tokens = 256')
    done = cluster.run(
        "calibrate", CONVERSATIONS, "--profile", unfitted, "--facts-a-turn", 2, "-o", output, "--json"
    )
    facts, skills = json.loads(done.stdout)["held_out"]
    assert min(facts["recall"], skills["recall"]) > 0.7
    assert 1.7 < facts["picks_a_turn"] < 2.3
    assert (
        resolve_profile(load_profile(output)).reranker.fingerprint
        != load_profile("lite").reranker.fingerprint
    )
    assert output.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_beside_a_deployment_calibrate_starts_from_its_profile_and_says_if_it_is_no_better(
    deployment, tmp_path
):
    turns = [{"message": DINNER, "facts": ["diet"]}] * 15
    done = deployment.run(
        "calibrate", write_set(tmp_path, [DIET, CAR], turns), "-o", tmp_path / "mine.toml", profile=""
    )
    assert "no better than lite" in done.stdout
