import io
import stat

import pytest

from recallq import Document, Fact, Skill
from worker.transfer.export import export_memories, replacing
from worker.transfer.imports import read_rows
from worker.transfer.imports.storing import Stored, store_rows

AWKWARD = ' \ufeffa\r\nb\u2028\x85\0\x1b[2J\x9b"\\ Žofie 烤鸭 😀 '
MEMORIES = [
    Fact(
        text=AWKWARD, sensitive=True, pinned=True, tags=[" a,b "], expires_at="2231-03-04T05:06:07.089+05:30"
    ),
    Fact(id=" 007 ", text="1", metadata={"scope": None, "metadata.x": [2**70, 0.1, {"user_id": ""}]}),
    Skill(name="book", id="other", description="Books", examples=["a|b", AWKWARD], body=AWKWARD),
    Document(title="Runbook", text=AWKWARD * 50_000),
]


@pytest.mark.parametrize("name", ["backup.jsonl", "backup.json"])
def test_an_export_reads_back_as_the_same_memories(client, tmp_path, name):
    scopes = [AWKWARD, "../a:b"]
    for scope in scopes:
        client.remember(scope, MEMORIES)
    with replacing(tmp_path / name) as file:
        assert export_memories(client, None, file) == 8
    assert [row[:2] for row in read_rows(tmp_path / name)] == [
        (scope, memory) for scope in scopes for memory in MEMORIES
    ]
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


def test_a_terminal_gets_no_control_characters(client):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    client.remember("alice", MEMORIES[:1])
    export_memories(client, "alice", terminal := Terminal())
    assert terminal.getvalue().decode("ascii").removesuffix("\n").isprintable()


def test_an_interrupted_export_leaves_the_older_one_and_nothing_else(tmp_path):
    path = tmp_path / "backup.jsonl"
    path.write_text("older")

    def interrupt():
        with replacing(path) as file:
            file.write(b"newer")
            file.flush()
            assert path.read_text() == "older"  # what a kill at this point would leave
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "older"


def test_times_examples_and_retired_facts_survive_an_export(client, tmp_path):
    client.remember(
        "alice", [Fact(id=name, text=f"Lives in {name}", created_at="2020-01-01T00:00Z") for name in "ab"]
    )
    client.remember(
        "alice",
        [
            Fact(id="c", text="Lives in Graz", replaces=["a"], examples=["Find me a flat"]),
            Fact(id="forgotten", text="Lives in Linz", replaces=["b"]),
            Skill(name="ship", description="Ships", manual=True),
        ],
    )
    client.forget("alice", ["forgotten"])

    def stored():
        return {memory.id: memory.model_dump() for memory in client.memories("alice")}

    before, path = stored(), tmp_path / "backup.jsonl"
    assert (before["a"]["replaced_by"], before["b"]["replaced_by"]) == ("c", "forgotten")
    with replacing(path) as file:
        export_memories(client, "alice", file)
    for order in (list, reversed):
        client.erase("alice")
        for row in order(list(read_rows(path))):  # a batch each
            assert list(store_rows(client.importer(), [row])) == [Stored("alice", 1)]
        assert stored() == before
