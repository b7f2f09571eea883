import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recallq import Document, Fact, Skill, limits
from tests.support.import_files import json_lines, memories, read
from worker.transfer.imports import Row, read_rows
from worker.transfer.imports.json_stream import JsonStream
from worker.transfer.imports.lines import ROW_SIZE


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
        (b'{"text": null, "scope": "s"}', "text: is blank"),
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


def test_a_json_file_that_was_cut_keeps_its_whole_rows_and_says_so(tmp_path):
    good, bad = read(tmp_path / "a.json", '[\n{"text": "Tea"},\n{"text": " "},\n{"text": "Tea"},\n{"te')
    assert len(good) == 2
    assert bad[0] == "a.json:3: text: is blank"
    assert bad[1].startswith("a.json:5: is not valid JSON")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[" * 100_000, "nests too deeply"),
        ("[] trailing", "not valid JSON"),
        ("", "is empty"),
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
    assert [row for _, row, _ in JsonStream(Trickle(json.dumps({"results": rows}, indent=indent)))] == rows


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "value",
    [
        [{"content": "Tea"}, {"Content": "Rowing"}],
        {"memories": ["Tea", "Rowing"], "version": 2},
        {"data": {"facts": [{"fact": "Tea"}, {"page_content": "Rowing"}]}},
        [{"results": [{"memory": "Tea"}]}, {"results": [{"memory": "Rowing"}]}],
    ],
)
def test_rows_are_found_under_the_names_that_other_systems_use(tmp_path, value, indent, name):
    assert memories(tmp_path / name, json.dumps(value, indent=indent)) == [
        Fact(text="Tea"),
        Fact(text="Rowing"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        '["Tea", "Rowing"]',
        '{\n"text": "Tea"\n}\n{\n"text": "Rowing"\n}',
        '["Tea"]\n["Rowing"]',
    ],
)
def test_bare_texts_and_joined_values_are_read(tmp_path, content):
    assert memories(tmp_path / "a.json", content) == [Fact(text="Tea"), Fact(text="Rowing")]


def test_a_rows_own_lists_are_not_rows(tmp_path):
    [fact] = memories(tmp_path / "a.json", json_lines({"items": ["milk"], "content": "Shops on Fridays"}))
    assert fact == Fact(text="Shops on Fridays", metadata={"items": ["milk"]})


def test_content_beside_text_is_metadata(tmp_path):
    [fact] = memories(
        tmp_path / "a.jsonl", json_lines({"text": "Tea", "content": "raw", "entities": ["Ann"]})
    )
    assert fact == Fact(text="Tea", metadata={"content": "raw", "entities": ["Ann"]})


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"agent": {"model": "x"}, "blocks": [{"value": "Tea"}] * 9}, "has no `text`"),
        ([{"value": "Tea"}] * 9, "has no `text`"),
        ([{"role": "user", "content": "Hi"}] * 9, "is a chat message"),
        ([[1, 2]] * 9, "is not a JSON object"),
        ([{"text": "Tea", "private": True}] * 9, "looks like `sensitive`"),
    ],
)
def test_json_of_an_unknown_shape_gets_one_message(tmp_path, value, cause, indent):
    notes = []
    good, [bad] = read(tmp_path / "a.json", json.dumps(value, indent=indent), note=notes.append)
    assert (good, notes) == ([], [])
    assert cause in bad


def test_a_list_beside_the_rows_is_not_dropped_in_silence(tmp_path):
    notes = []
    assert memories(tmp_path / "a.json", '{"memories": ["Tea"], "archive": ["Rowing"]}', note=notes.append)
    assert ["`archive` was not read" in note for note in notes] == [True]
