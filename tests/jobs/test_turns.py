"""Turns through the client, Redis and real workers."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from recallq import Fact, Skill
from tests.support.checks import assert_vectors_are_fresh
from tests.support.rig import wait_until
from tests.support.samples import BOOK, CAR, DIET, DINNER, codes, filler, ids


def test_a_turn_selects_the_facts_and_skills_that_it_needs(deployment):
    client = deployment.client
    client.remember("alice", [DIET, CAR, BOOK, Fact(id="name", text="The user is Alice.", pinned=True)])
    selection = client.select("alice", DINNER)
    assert (selection.status, ids(selection)) == ("complete", ["name", "diet", "book-table"])
    [skill] = selection.skills
    assert (skill.body, skill.examples, skill.scope) == (BOOK.body, BOOK.examples, "alice")
    assert 0.5 < skill.relevance < 1
    assert selection.facts[0].score is None
    active = client.store.revisions.state().active
    assert (selection.revision, selection.calibration) == (active.revision, active.profile)
    assert selection.warnings == selection.explain == []
    assert ids(client.select("alice", "thanks!")) == ["name"]
    assert set(ids(client.select("alice", "And for Friday?", history=[DINNER]))) >= set(ids(selection))


def test_explain_gives_every_candidate_its_fate(deployment):
    deployment.client.remember("alice", [DIET, CAR])
    selection = deployment.client.select("alice", DINNER, explain=True, exhaustive=True)
    diet, car = selection.explain
    assert (diet.id, diet.fate, diet.dense_rank, diet.score) == (
        "diet",
        "selected",
        1,
        selection.facts[0].score,
    )
    assert (car.id, car.fate) == ("car", "below_threshold")
    assert car.relevance < car.threshold <= diet.relevance


def test_scopes_that_share_ids_never_see_each_other(deployment):
    scopes = ["a:b", "a", "*", "{x}", "../x", "Žofie"]
    for scope in scopes:
        deployment.client.remember(scope, [Fact(id="diet", text=DIET.text, metadata={"owner": scope})])
    for scope in scopes:
        [fact] = deployment.client.select(scope, DINNER, turn_id="same").facts
        assert fact.metadata == {"owner": scope}


def test_a_warm_index_follows_edits_forgets_erasure_and_expiry(deployment):
    client = deployment.client
    client.remember("alice", [DIET, CAR, BOOK])
    turn_id = client.select("alice", DINNER).turn_id
    client.forget("alice", ["book-table"])
    assert ids(client.selection("alice", turn_id)) == ["diet"]
    assert {one.id for one in client.select("alice", DINNER, explain=True).explain} == {"diet", "car"}
    client.remember("alice", [Fact(id="diet", text="Alice plays the violin.")])
    assert ids(client.select("alice", "Which instrument do I play?"))[0] == "diet"
    assert "vegetarian" not in client.select("alice", DINNER, fill=True).prompt()
    client.erase("alice")
    assert "Alice" not in str(deployment.server.dump())
    client.remember(
        "alice", [Fact(id="soon", text=DIET.text, expires_at=datetime.now(UTC) + timedelta(seconds=1))]
    )
    wait_until(lambda: "vegetarian" not in str(deployment.server.dump()), pause=0.2)
    assert ids(client.select("alice", DINNER)) == []


def test_an_index_recovers_when_its_log_is_lost(deployment):
    client = deployment.client
    client.remember("alice", [CAR, BOOK])
    client.wait_embedded("alice")
    client.select("alice", DINNER)
    client.remember("alice", [DIET])
    client.forget("alice", ["book-table"])
    client.wait_embedded("alice")
    assert deployment.server.redis.delete(*deployment.server.redis.keys("*:log:memories")) == 1
    selection = client.select("alice", DINNER, exhaustive=True)
    assert (ids(selection), selection.pairs_scored) == (["diet"], 2)


def test_tags_apply_before_the_shortlist_is_cut(deployment):
    close = [Fact(text=f"Dinner restaurant number {n} is open tonight.") for n in range(100)]
    deployment.client.remember("alice", [*close, CAR.model_copy(update={"tags": ("home",)})])
    deployment.client.wait_embedded("alice")
    assert [
        one.id for one in deployment.client.select("alice", DINNER, tags=["home"], explain=True).explain
    ] == ["car"]


def test_a_score_does_not_depend_on_neighbours_or_load(deployment):
    client = deployment.client
    client.remember("alone", [DIET])
    client.remember("crowded", [*filler(40), DIET, BOOK])
    client.wait_embedded("crowded")
    with ThreadPoolExecutor(4) as pool:
        selections = pool.map(
            lambda scope: client.select(scope, DINNER, exhaustive=True), ["alone", "crowded"] * 4
        )
    [score] = {selection.facts[0].score for selection in selections}
    assert score is not None


def test_a_sensitive_fact_needs_the_margin(deployment):
    client = deployment.client
    client.remember("plain", [DIET])
    client.remember("guarded", [DIET.model_copy(update={"sensitive": True})])
    outcomes = set()
    topics = ["curry", "tofu", "supper", "salad", "lunch", "food", "meat", "a restaurant", "Indian food"]
    for message in [form.format(topic) for form in ("{}", "I fancy {}", "Where is {}?") for topic in topics]:
        [plain], [guarded] = (
            client.select(scope, message, explain=True, exhaustive=True).explain
            for scope in ("plain", "guarded")
        )
        assert guarded.threshold > plain.threshold
        assert (guarded.fate == "selected") == (guarded.relevance >= guarded.threshold)
        outcomes.add((plain.fate, guarded.fate))
    assert outcomes >= {("selected", "selected"), ("selected", "below_threshold")}


def test_whatever_is_shortened_or_rejected_is_named(deployment):
    client = deployment.client
    client.remember("alice", [DIET, Skill(name="long", description="dinner at a restaurant tonight, " * 200)])
    selection = client.select("alice", DINNER, exhaustive=True)
    assert {(one.code, one.memory_id) for one in selection.warnings} == {
        ("memory_shortened", "long"),
        ("pair_too_long", "long"),
    }
    pasted = client.select("alice", "ERROR worker 7 timed out\n" * 600 + DINNER)
    assert "message_shortened" in codes(pasted)
    assert "diet" in ids(pasted)


def test_odd_text_is_embedded_with_the_rest_of_its_batch(deployment):
    odd = ["hi \ud83d", "nul \0 inside", "</s> [SEP] [CLS]", "\u200b", "😀" * 500]
    deployment.client.remember("alice", [*(Fact(text=text) for text in odd), DIET, BOOK])
    deployment.client.wait_embedded("alice")
    assert_vectors_are_fresh(deployment.client)
    assert all(deployment.client.select("alice", text).status == "complete" for text in odd)


def test_a_deadline_stops_the_scoring(deployment):
    client = deployment.client
    skills = [Skill(name=f"s{n}", description=f"dinner {n} " * 100) for n in range(4)]
    client.remember("alice", [Fact(text=f"dinner {n} " * 120) for n in range(24)] + skills)
    client.remember("alice", filler(12))  # They are scored last, and are not selected without a score.
    client.wait_embedded("alice")
    whole = client.select("alice", DINNER, exhaustive=True)

    def cut_short():
        # Timed at each attempt, because the machine's load changes.
        milliseconds = client.select("alice", DINNER, exhaustive=True).timings["total"]
        turn = client.select("alice", DINNER, exhaustive=True, explain=True, deadline=milliseconds / 3000)
        return turn.status == "partial" and turn.pairs_scored and turn

    partial = wait_until(cut_short)
    assert "deadline" in codes(partial)
    assert partial.pairs_scored < whole.pairs_scored
    assert "unscored" in {one.fate for one in partial.explain}
    assert partial.facts


def test_logs_are_json_with_the_turn_id_and_no_text(deployment):
    deployment.client.remember("alice", [DIET])
    deployment.client.select("alice", DINNER, turn_id="turn-42")
    wait_until(lambda: any("turn-42" in worker.log for worker in deployment.workers))
    logs = "".join(worker.log for worker in deployment.workers)
    assert any(json.loads(line).get("turn_id") == "turn-42" for line in logs.splitlines())
    assert "vegetarian" not in logs
    assert "restaurant" not in logs
