import re

from hypothesis import given, settings
from hypothesis import strategies as st

from recallq import Selection
from recallq.results import SelectedFact, SelectedSkill


def prompt(facts=(), skills=()):
    return Selection(
        turn_id="t",
        status="complete",
        facts=[SelectedFact(scope="alice", score=None, **fields) for fields in facts],
        skills=[SelectedSkill(scope="alice", score=None, **fields) for fields in skills],
    ).prompt()


def test_a_prompt_gives_facts_oldest_first_and_a_skills_code_as_it_is():
    facts = [
        {"text": "Alice lives in Graz.", "created_at": "2026-05-01T18:00:00Z"},
        {"text": "Alice lives\nin Linz.", "created_at": "2026-05-01T09:00:00Z"},
    ]
    skill = {"name": "deploy", "description": "Ships it.", "body": "if a < b && c:\n    print('<b>')\n"}
    assert prompt(facts, [skill]).splitlines() == [
        "<memories>",
        "Facts remembered from earlier, oldest first. Where two disagree, the later one holds.",
        "- [2026-05-01] Alice lives in Linz.",
        "- [2026-05-01] Alice lives in Graz.",
        "Skills that may help with this message.",
        '<skill name="deploy">',
        "Ships it.",
        "",
        "if a < b && c:",
        "    print('<b>')",
        "</skill>",
        "</memories>",
    ]


def test_an_empty_selection_gives_an_empty_prompt():
    assert prompt() == ""


PIECES = ["<", "/", ">", '"', " ", "\n", "\r", "\u2028", "\u200b", "memories", "SKILL", "- [2030-01-01] "]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=12).map(lambda pieces: "".join(pieces) + ".")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(HOSTILE, HOSTILE, HOSTILE)
def test_no_text_can_close_the_block_or_pass_for_another_entry(text, name, body):
    block = prompt([{"text": text}], [{"name": name, "description": text, "body": body}])
    tags = re.findall(r"<[^\w<]*(?:memories|skill)\b", block, re.IGNORECASE)
    assert tags == ["<memories", "<skill", "</skill", "</memories"]
    lines = block.splitlines()
    assert lines[3] == "Skills that may help with this message."
    assert re.fullmatch(r'<skill name="[^"<>]*">', lines[4])
