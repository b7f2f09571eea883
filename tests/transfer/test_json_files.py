import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recallq import Document, Fact, Skill, limits
from tests.support.import_files import memories, read
from worker.transfer.imports import Row, read_rows
from worker.transfer.imports.json_lists import JsonList
from worker.transfer.imports.lines import ROW_SIZE


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_rows_name_their_scope_and_kind_or_take_the_defaults(tmp_path):
    content = json_lines(
        {"Text": "Tea", "id": 7, "tags": None},
        {"scope": "bob", "kind": "skill", "name": "book", "description": "Books"},
        {"scope": 42, "kind": "document", "id": "d", "text": "Back up."},
    )
    good, bad = read(tmp_path / "a.jsonl", "\ufeff" + content.replace("\n", "\r\n\r\n"))
    assert not bad
    assert [row[:2] for row in good] == [
        ("alice", Fact(id="7", text="Tea")),
        ("bob", Skill(name="book", description="Books")),
        ("42", Document(id="d", text="Back up.")),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "private', "is not valid JSON: Unterminated string starting at column 10"),
        (b'["private"]', "is not a JSON object"),
        (b'{"text": "private caf\xe9"}', "is not UTF-8"),
        (b'{"text": "private"}', "names no scope; pass --scope"),
        (b'{"text": "private", "scope": ""}', "scope: "),
        (b'{"text": "private", "scope": "s", "kind": "note"}', "kind: must be"),
        (b'{"text": "private", "scope": "s", "sensitiv": true}', "looks like `sensitive`"),
        (b'{"text": "private", "scope": "s", "sensitive": true, "Sensitive": false}', "given twice"),
        (b'{"text": "private", "scope": "s", "kind": "document", "sensitive": true}', "sensitive: "),
        (b'{"text": "%b", "scope": "s"}' % (b"private" * 3000), "over the limit of 16,384"),
        (b"[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_fails_alone_and_is_not_quoted(tmp_path, line, cause):
    sound = b'{"text": "Tea", "scope": "s"}'
    good, [bad] = read(tmp_path / "a.jsonl", b"\n".join([sound, line, sound]), scope=None)
    assert len(good) == 2
    assert bad.startswith("a.jsonl:2: ")
    assert cause in bad
    assert "private" not in bad


def test_an_enormous_line_is_refused_without_being_held(tmp_path):
    with (tmp_path / "a.jsonl").open("wb") as file:
        file.seek(3 * ROW_SIZE)
        file.write(b'\n{"text": "Tea"}\n')
    tracemalloc.start()
    good, bad = read(tmp_path / "a.jsonl")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(good), bad) == (1, ["a.jsonl:1: is over the limit of 112 MiB for one row"])
    assert peak < ROW_SIZE + 8 * limits.MIB


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [("a.jsonl", "", '{"text": "%s"}\n'), ("a.json", "[", '{"text": "%s"},'), ("a.csv", "text\n", "%s\n")],
)
def test_a_file_is_streamed(tmp_path, name, head, row):
    (tmp_path / name).write_text(head + row % ("x" * 10_000) * 1000)
    tracemalloc.start()
    count = sum(isinstance(row, Row) for row in read_rows(tmp_path / name, "alice"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1000
    assert peak < 2 * limits.MIB


MEM0 = [
    {"id": "u1", "memory": "Has asthma", "user_id": "bob", "hash": "f0", "metadata": {"sensitive": True}},
    {
        "id": "u2",
        "memory": "Tea",
        "agent_id": "a",
        "metadata": None,
        "categories": ["food"],
        "created_at": "then",
    },
]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("result", [MEM0, {"count": 2, "results": MEM0, "relations": [{"source": "x"}]}])
def test_a_mem0_result_becomes_facts_in_its_users_scopes(tmp_path, result, indent):
    good, bad = read(tmp_path / "a.json", json.dumps(result, indent=indent))
    assert not bad
    assert [row[:2] for row in good] == [
        ("bob", Fact(id="u1", text="Has asthma", sensitive=True, metadata={"sensitive": True})),
        ("a", Fact(id="u2", text="Tea", tags=["food"], metadata={"agent_id": "a", "created_at": "then"})),
    ]


def test_a_json_file_that_was_cut_keeps_its_whole_rows_and_says_so(tmp_path):
    good, bad = read(tmp_path / "a.json", '[\n{"text": "Tea"},\n{"text": " "},\n{"text": "Tea"},\n{"te')
    assert len(good) == 2
    assert bad[0] == "a.json:3: text: is blank"
    assert bad[1].startswith("a.json:5: is not valid JSON")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[" * 100_000, "nests too deeply"),
        ('[] [{"text": "Tea"}]', "follows the end"),
        ("", "not valid JSON"),
    ],
    ids=["deep", "joined", "empty"],
)
def test_a_malformed_json_file_is_reported(tmp_path, content, cause):
    _, [bad] = read(tmp_path / "a.json", content)
    assert cause in bad


class Trickle(io.StringIO):
    def read(self, size):
        return super().read(3)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(), values, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 1]))
def test_a_list_reads_the_same_wherever_the_reads_end(rows, indent):
    assert [row for _, row, _ in JsonList(Trickle(json.dumps({"results": rows}, indent=indent)))] == rows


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


@pytest.mark.parametrize("metadata", [{"Sensitive": "Yes"}, {"private": True}])
def test_a_mem0_memory_is_sensitive_however_its_metadata_says_so(tmp_path, metadata):
    [row], _ = read(tmp_path / "a.jsonl", json.dumps({"memory": "Has asthma", "metadata": metadata}))
    assert row.memory.sensitive
