import json

import pytest

from tests.support.import_files import json_lines, memories, read

ANN = {"name": "Ann", "entityType": "person", "observations": ["Likes tea", "Rows"]}
JOB = {"from": "Ann", "to": "Acme", "relationType": "works_at"}
TEXTS = ["Ann: Likes tea", "Ann: Rows", "Ann works at Acme"]
GRAPH = {"entities": [ANN], "relations": [JOB]}


@pytest.mark.parametrize("name", ["memory.jsonl", "memory.json"])
def test_an_mcp_graph_becomes_facts_that_name_their_subject(tmp_path, name):
    content = json_lines(
        {"type": "entity", "name": "Ann", "entityType": "person", "observations": ["Likes tea", "Rows"]},
        {"type": "entity", "name": "Acme", "entityType": "company", "observations": []},
        {"type": "relation", "from": "Ann", "to": "Acme", "relationType": "works_at"},
    )
    facts = memories(tmp_path / name, content)
    assert [fact.text for fact in facts] == [
        "Ann: Likes tea",
        "Ann: Rows",
        "Acme: company",
        "Ann works at Acme",
    ]
    assert facts[0].metadata == {"entity": "Ann", "entity_type": "person"}
    good, bad = read(tmp_path / name, content + json_lines({"type": "relation", "from": "Ann", "to": "Acme"}))
    assert (len(good), bad) == (4, [f"{name}:4: relationType: Field required"])


@pytest.mark.parametrize(
    "content",
    [
        json_lines(ANN, JOB),
        json_lines(
            ANN | {"_type": "entity", "id": "e1", "embedding": [0.123456] * 3000}, JOB | {"_type": "relation"}
        ),
        json_lines(ANN | {"observations": [{"text": "Likes tea"}, {"content": "Rows", "id": 1}]}, JOB),
        json_lines(
            {"name": "Ann", "type": "person", "observations": ["Likes tea"], "relations": []},
            {"type": "observation", "entityName": "Ann", "content": "Rows"},
            {"from": "Ann", "to": "Acme", "type": "works_at"},
        ),
        json.dumps([ANN, JOB]),
        json.dumps(GRAPH),
        json.dumps(GRAPH, indent=2),
        json.dumps(
            {"result": {"content": [{"type": "text", "text": "..."}], "structuredContent": GRAPH}}, indent=2
        ),
        json.dumps({"entities": {"Ann": ANN}, "relations": [JOB]}),
    ],
)
def test_a_graph_reads_the_same_whichever_server_wrote_it(tmp_path, content):
    facts = memories(tmp_path / "memory.json", content)
    assert sorted(fact.text for fact in facts) == sorted(TEXTS)
    assert len({fact.id for fact in facts}) == 3


def test_an_observation_keeps_its_time_and_its_entitys_flags(tmp_path):
    observations = ["Likes tea", {"text": "Rows", "timestamp": "2026-05-11T10:00:00Z"}]
    entity = ANN | {
        "observations": observations,
        "createdAt": "2025-01-01",
        "sensitive": True,
        "metadata": {"v": 1},
    }
    facts = memories(tmp_path / "memory.jsonl", json_lines(entity))
    assert [(fact.created_at.year, fact.sensitive, fact.metadata["v"]) for fact in facts] == [
        (2025, True, 1),
        (2026, True, 1),
    ]
