import os

import pytest

from recallq import Document, Skill, limits
from tests.support.import_files import memories, read
from worker.transfer.imports import BadRow, Row, read_all


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_a_folder_gives_documents_by_relative_path_and_skills_by_name(tmp_path):
    files = {
        "ops/deploy.md": b"\xef\xbb\xbf---\r\nauthor: x\r\n---\r\n# Deploying\r\nBack up.",
        "plain.TXT": b"No heading\n# later",
        "skills/2048/SKILL.md": b"---\ndescription: >\n  Plays\n  well\nlicense: MIT\n---\nGo.\n---\nWin.",
        "skills/2048/LICENSE.txt": b"Part of the skill",
        "skills/2048/reference/moves.md": b"Part of the skill",
        ".git/notes.txt": b"Hidden",
    }
    assert memories(write(tmp_path, files)) == [
        Document(id="plain.TXT", title="plain", text="No heading\n# later"),
        Document(id="ops/deploy.md", title="Deploying", text="---\nauthor: x\n---\n# Deploying\nBack up."),
        Skill(name="2048", description="Plays well", body="Go.\n---\nWin.", metadata={"license": "MIT"}),
    ]


def test_bad_files_are_named_and_the_rest_of_the_folder_is_read(tmp_path):
    files = {
        "a.md": b" \n",
        "b.md": b"PK\0\3",
        "c.md": b"caf\xe9",
        "d.md": b"x" * (limits.DOCUMENT_BYTES + 1),
    }
    good, bad = read(write(tmp_path / "notes", files | {"e.md": b"Fine"}))
    assert [row.memory.id for row in good] == ["e.md"]
    assert bad == [
        "notes/a.md: is empty",
        "notes/b.md: is binary, not UTF-8 text",
        "notes/c.md: is not UTF-8 text; save the file as UTF-8",
        "notes/d.md: is over the limit of 16 MiB; split it",
    ]


def test_links_pipes_and_other_files_are_skipped_with_a_note(tmp_path):
    write(tmp_path, {"outside.md": b"Outside", "notes/a.md": b"Inside", "notes/logo.png": b"x"})
    (tmp_path / "notes/link.md").symlink_to(tmp_path / "outside.md")
    (tmp_path / "notes/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "notes/pipe.md")
    notes = []
    assert [memory.text for memory in memories(tmp_path / "notes", note=notes.append)] == ["Inside"]
    assert "skipped 4" in notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Only a body", "must start with `name:`"),
        ("---\nname: a\n---\n", "description: Field required"),
        ("---\nname: &a a\ndescription: *a\n---\n", "alias"),
    ],
)
def test_a_malformed_skill_gets_its_cause(tmp_path, content, cause):
    _, [bad] = read(tmp_path / "SKILL.md", content)
    assert cause in bad


@pytest.mark.parametrize(
    ("name", "cause"), [("absent.csv", "No such file"), ("a.pdf", ".jsonl, "), ("empty", "holds no SKILL.md")]
)
def test_a_path_that_cannot_be_imported_gets_its_cause(tmp_path, name, cause):
    (tmp_path / "empty").mkdir()
    _, [bad] = read(tmp_path / name)
    assert cause in bad


def test_a_file_never_replaces_another_of_the_same_import(tmp_path):
    write(tmp_path, {"a/README.md": b"One", "b/README.md": b"Two"})
    first, second = read_all([tmp_path / "a", tmp_path / "b/README.md"], "alice")
    assert isinstance(first, Row)
    assert isinstance(second, BadRow)
    assert first.place in second.cause


def test_skills_below_a_skill_are_imported_and_its_other_files_are_not(tmp_path):
    skill = b"---\ndescription: Draws.\n---\n"
    files = {"charts/SKILL.md": skill, "charts/kinds/notes.md": b"Part", "charts/kinds/gantt/SKILL.md": skill}
    notes = []
    write(tmp_path, files | {".agent/skills/pie/SKILL.md": skill, "z.md": b"A note"})
    assert [memory.id for memory in memories(tmp_path, note=notes.append)] == ["z.md", "charts", "gantt"]
    assert [".agent: is hidden" in note for note in notes] == [True]


def test_files_without_a_scope_get_one_message(tmp_path):
    write(tmp_path, {f"notes/{n}.md": b"Note" for n in range(5)} | {"loose.md": b"Note"})
    [bad] = read_all([tmp_path / "notes", tmp_path / "loose.md"])
    assert (bad.cause, bad.rows) == ("names no scope; pass --scope", 6)
