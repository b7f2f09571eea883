"""Turns and searches over several scopes, and duplicates, on real workers."""

import pytest

from recallq import Fact, NotEmbedded, Skill, Unavailable, waiting
from recallq.requests import Duplicates
from tests.support.job_steps import SteppedWorker
from tests.support.samples import BACKUP, BOOK, CAR, DIET, DINNER, RUNBOOK, filler, ids


def scoped(memories):
    return [(memory.scope, memory.id) for memory in memories]


def test_several_scopes_are_ranked_as_one_scope_with_the_same_memories_would_be(deployment):
    client, facts = deployment.client, [DIET, CAR, *filler(40)]
    client.remember("whole", [*facts, BOOK])
    for scope, memories in {"alice": facts[1:20], "team": [DIET, *facts[20:]], "skills": [BOOK]}.items():
        client.remember(scope, memories)
    whole = client.select("whole", DINNER, limit=3, fill=True, explain=True)
    parts = client.select("alice", DINNER, also=["team", "skills"], limit=3, fill=True, explain=True)
    relevances = [{one.id: one.relevance for one in selection.explain} for selection in (parts, whole)]
    assert relevances[0] == pytest.approx(relevances[1])
    assert (len(parts.facts), scoped(parts.facts)[0]) == (3, ("team", "diet"))
    assert scoped(parts.skills) == [("skills", "book-table")]


def test_a_warm_shared_index_follows_a_retirement_and_an_erase(deployment):
    client = deployment.client
    client.remember("team", [DIET, BOOK])

    def served(**options):
        return scoped(client.select("newcomer", DINNER, also=["team"], **options).facts)

    assert served(exclude=["diet"]) == [("team", "diet")]
    assert served(exclude=[("team", "diet")]) == []
    earlier = client.select("newcomer", DINNER, also=["team"]).turn_id
    client.remember(
        "team", [Fact(id="new", text="For dinner Alice likes Thai restaurants.", replaces=["diet"])]
    )
    assert (served(), client.selection("newcomer", earlier).facts) == ([("team", "new")], [])
    client.erase("team")
    assert served() == []


def test_a_search_finds_each_kind_in_every_named_scope_and_no_other(deployment):
    client = deployment.client
    for scope, memories in {"alice": [CAR], "team": [DIET, BOOK, RUNBOOK], "other": [DIET, RUNBOOK]}.items():
        client.remember(scope, memories)
        client.wait_embedded(scope)
    found = client.search("alice", DINNER, also=["team"], rerank=False)
    assert (scoped(found.facts)[0], scoped(found.skills)) == (("team", "diet"), [("team", "book-table")])
    found = client.search("alice", BACKUP, also=["team"], kinds=["document"])
    assert ({passage.scope for passage in found.passages}, found.facts, found.skills) == ({"team"}, [], [])
    assert client.search("alice", BACKUP, kinds=["document"]).answered is False


def test_a_skill_on_the_subject_does_not_hide_the_facts_from_a_search(deployment):
    passport = Fact(id="passport", text="Mira holds a Croatian passport.")
    visa = Skill(name="visa-check", description="Checks which visa a citizen of a country needs.")
    deployment.client.remember("mira", [passport, CAR, visa])
    assert ids(deployment.client.search("mira", "which country am I a citizen of?"))[0] == "passport"


def test_duplicates_come_in_groups_without_waiting_for_vectors(deployment):
    again = Fact(id="again", text=DIET.text.replace("best", "most"))
    deployment.client.remember("alice", [DIET, CAR, again, BOOK])
    [group] = deployment.client.duplicates("alice")
    assert {fact.id for fact in group} == {"diet", "again"}
    assert deployment.client.duplicates("nobody") == []


def test_duplicates_are_never_reported_from_part_of_a_scope(client, lite):
    client.remember("alice", filler(200), bulk=True)
    with pytest.raises(Unavailable, match="No search worker"):
        client.duplicates("alice", deadline=0.05)
    searcher = SteppedWorker(client, lite, "search")
    with pytest.raises(NotEmbedded):
        waiting.for_duplicates(client.store, "alice", Duplicates()).result(meanwhile=searcher.step)
