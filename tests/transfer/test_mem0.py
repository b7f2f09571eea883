import json
from datetime import UTC, datetime

import pytest

from recallq import Fact
from tests.support.import_files import memories, read

NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
RESULTS = [
    {"id": "u1", "memory": "Has asthma", "user_id": "bob", "hash": "f0", "metadata": {"sensitive": True}},
    {
        "id": "u2",
        "memory": "Tea",
        "agent_id": "a",
        "metadata": None,
        "categories": ["food"],
        "replaced_by": "u3",
    },
    {"id": "u3", "memory": "Rows", "userId": "eve", "createdAt": "2026-01-01T00:00:00Z", "updatedAt": None},
    {"id": "u4", "memory": "Sings", "session_id": "s", "updated_at": "2025-12-31T16:00:00-08:00"},
]


def read_result(tmp_path, result, **options):
    return read(tmp_path / "a.json", json.dumps(result), **options)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("result", [RESULTS, {"count": 4, "next": None, "results": RESULTS}])
def test_a_result_becomes_facts_in_its_users_scopes(tmp_path, result, indent):
    notes = []
    good, bad = read(tmp_path / "a.json", json.dumps(result, indent=indent), note=notes.append)
    assert bad == notes == []
    assert good[2].memory.created_at == good[3].memory.updated_at == NEW_YEAR
    assert [row[:2] for row in good] == [
        ("bob", Fact(id="u1", text="Has asthma", sensitive=True, metadata={"sensitive": True})),
        ("a", Fact(id="u2", text="Tea", tags=["food"], replaced_by="u3", metadata={"agent_id": "a"})),
        ("eve", Fact(id="u3", text="Rows")),
        ("s", Fact(id="u4", text="Sings", metadata={"session_id": "s"})),
    ]


@pytest.mark.parametrize(
    ("metadata", "sensitive"),
    [
        ({"Sensitive": "Yes"}, True),
        ({"private": True}, True),
        ({"sensitivity": "high"}, True),
        ({"privacyLevel": "restricted"}, True),
        ({"sensitivity": "low"}, False),
        ({"food_sensitivity": "gluten"}, False),
    ],
)
def test_a_memory_is_sensitive_however_its_metadata_says_so(tmp_path, metadata, sensitive):
    [fact] = memories(tmp_path / "a.jsonl", json.dumps({"memory": "Has asthma", "metadata": metadata}))
    assert fact.sensitive == sensitive


@pytest.mark.parametrize("written", ["2025-12-31", "31 Dec 2025", "2026-01-01T00:00Z"])
@pytest.mark.parametrize("key", ["expiration_date", "expirationDate"])
def test_a_memory_lasts_through_the_day_on_which_it_expires(tmp_path, key, written):
    [row], _ = read_result(tmp_path, [{"memory": "Has the hire car", key: written}])
    assert row.memory.expires_at == NEW_YEAR


def test_relations_go_to_the_results_user_and_are_as_sensitive_as_its_memories(tmp_path):
    relations = [
        {"source": "user_id:_bob", "relationship": "lives_in", "target": "new_york"},
        {"source": "bob", "relationship": "has", "destination": "asthma"},
    ]
    good, bad = read_result(tmp_path, {"relations": relations, "results": RESULTS[:1]})
    assert not bad
    assert [(row.scope, row.memory.text, row.memory.sensitive) for row in good[1:]] == [
        ("bob", "bob lives in new york", False),
        ("bob", "bob has asthma", True),
    ]
    good, [bad] = read_result(tmp_path, {"results": RESULTS, "relations": relations})
    assert len(good) == len(RESULTS)
    assert "no one user" in bad


@pytest.mark.parametrize(
    ("result", "told"),
    [
        ({"count": 250, "results": RESULTS}, "4 of 250"),
        ({"results": RESULTS, "next": "?page=2"}, "names a `next`"),
        ({"results": RESULTS * 5}, "exactly 20"),
    ],
)
def test_a_result_that_is_only_one_page_says_so(tmp_path, result, told):
    notes = []
    read_result(tmp_path, result, note=notes.append)
    assert [told in note for note in notes] == [True]
