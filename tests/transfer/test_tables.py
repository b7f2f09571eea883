import csv
from datetime import UTC, datetime

import pytest

from recallq import Fact, Skill
from tests.support.import_files import memories, read

PLAIN = "id,text,sensitive\na,Žofie has asthma,true\nb,Bob drives,false\n"
FACTS = [Fact(id="a", text="Žofie has asthma", sensitive=True), Fact(id="b", text="Bob drives")]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",,\n,,\n\n"),
        PLAIN.replace("id,text,sensitive", '"ID",Text,SENSITIVE'),
        PLAIN.replace("true", "YES").replace("false", ""),
        PLAIN.replace("true", "1").replace("false", "No"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Our users' text, as of March\n\n" + PLAIN,
        PLAIN.replace("b,Bob", "id,text,sensitive\nb,Bob"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert memories(tmp_path / "facts.CSV", content) == FACTS


def test_commas_are_text_in_a_lone_column(tmp_path):
    assert memories(tmp_path / "a.csv", 'text\nTea, no milk\n"One\ntwo"\n') == [
        Fact(text="Tea, no milk"),
        Fact(text="One\ntwo"),
    ]


def test_cells_hold_lists_dates_and_metadata(tmp_path):
    content = (
        "kind,text,name,description,examples,tags,Expires at,metadata,source\n"
        'fact,Tea,,,,"a; b",24 Dec 2031,"{""n"": 1}",chat\n'
        'Skill,,book,Books,"Eat, then pay|Dine","[""x,y""]",,,\n'
    )
    notes = []
    expiry = datetime(2031, 12, 24, tzinfo=UTC)
    assert memories(tmp_path / "a.csv", content, note=notes.append) == [
        Fact(text="Tea", tags=["a", "b"], expires_at=expiry, metadata={"n": 1, "source": "chat"}),
        Skill(name="book", description="Books", examples=["Eat, then pay", "Dine"], tags=["x,y"]),
    ]
    assert ["`source`" in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("column", "field"),
    [
        ("sensitve", "sensitive"),
        ("senstive", "sensitive"),
        ("is_sensitive", "sensitive"),
        ("Private", "sensitive"),
        ("scpoe", "scope"),
        ("scop", "scope"),
        ("User ID", "scope"),
        ("expiry", "expires_at"),
        ("pined", "pinned"),
    ],
)
def test_a_column_that_resembles_a_field_stops_the_file(tmp_path, column, field):
    good, [bad] = read(tmp_path / "a.csv", f"text,{column}\nTea,yes\n")
    assert not good
    assert f"`{column}` looks like `{field}`" in bad
    [fact] = memories(tmp_path / "a.csv", f"text,metadata.{column}\nTea,yes\n")
    assert fact.metadata == {column: "yes"}


def test_bad_rows_are_named_by_line_and_the_rest_are_kept(tmp_path):
    content = b'text,sensitive\n"Two\nlines",no\nTea,maybe\nCaf\xe9,no\nA, b,no\nLast,no\n"Open,no\nLost,no\n'
    good, bad = read(tmp_path / "a.csv", content)
    assert [(row.memory.text, row.place[-7:]) for row in good] == [
        ("Two\nlines", "a.csv:2"),
        ("Last", "a.csv:7"),
    ]
    assert bad == [
        "a.csv:4: sensitive: Input should be a valid boolean, unable to interpret input",
        "a.csv:5: is not UTF-8 text; save the file as UTF-8",
        "a.csv:6: has 3 cells under 2 columns; quote text that holds the delimiter",
        "a.csv:8: is not valid CSV: unexpected end of data (the row runs to line 9)",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header with a `text` column"),
        ("value,scope\nTea,bob\n", "no header with a `text` column"),
        ("text,sensitive,Sensitive\nTea,yes,\n", "2 columns named `sensitive`"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_table_without_a_sound_header_is_refused_whole(tmp_path, content, cause):
    good, [bad] = read(tmp_path / "a.csv", content)
    assert not good
    assert cause in bad


def test_a_table_carries_times_examples_and_replacements(tmp_path):
    content = (
        "kind,id,content,name,description,Examples,"
        "Created At,updatedAt,replaces,Replaced by,manual,created_by\n"
        "fact,2,Lives in Graz,,,Find a flat|Weather?,1 May 2026,2026-06-01,0; 1,3,no,import\n"
        "skill,,,ship,Ships,,,,,,yes,\n"
    )
    fact, skill = memories(tmp_path / "a.csv", content)
    assert (fact.created_at.month, fact.updated_at.month) == (5, 6)
    assert [fact, skill] == [
        Fact(
            id="2",
            text="Lives in Graz",
            examples=["Find a flat", "Weather?"],
            replaces=["0", "1"],
            replaced_by="3",
            metadata={"created_by": "import"},
        ),
        Skill(name="ship", description="Ships", manual=True),
    ]


def test_a_long_cell_is_read_and_the_csv_module_is_left_as_it_was(tmp_path):
    [document] = memories(tmp_path / "a.csv", "kind,text\ndocument," + "x" * 200_000)
    assert len(document.text) == 200_000 > csv.field_size_limit()
