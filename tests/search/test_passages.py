import base64
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recallq.memories import Document
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.profiles.loader import load_profile
from worker.search import passages
from worker.search.passages import WINDOW_BYTES, Cursor, Cut, cut_document, cut_window, embedded_text

SAMPLE = "the worker reads a queue and writes each backup to disk before any restore of our café begins"
WORDS = SAMPLE.split()
CODE = "```sh\n" + "\n\n".join(f"# step {n}\nrun task {n}" for n in range(20)) + "\n```"
TABLE = "| Port | Use |\n|---|---|\n" + "\n".join(f"| {n} | Open. Shut. |" for n in range(16))


@pytest.fixture(scope="module")
def embedder():
    return Embedder(load_profile("lite").embedder, Lanes(1))


@pytest.fixture(scope="module")
def prefixed():
    """A Unigram tokenizer, whose counts do not simply add up, with a prefix and a low limit."""
    spec = load_profile("multilingual").embedder
    return Embedder(spec.model_copy(update={"passage_prefix": "title: none | text: "}), Lanes(1))


def prose(sentences, seed=0):
    chance = random.Random(seed)
    return " ".join(
        " ".join(chance.choices(WORDS, k=chance.randint(5, 25))).capitalize() + "." for _ in range(sentences)
    )


def cut(text, embedder, title=""):
    """Cut a text, checking what must hold of every document."""
    document = Document(title=title, text=text)
    cuts = cut_document(document, embedder)
    assert all(c.text and c.text == document.text[c.start : c.end] for c in cuts)
    assert all(before.end <= after.start for before, after in pairwise(cuts))
    assert "".join("".join(c.text for c in cuts).split()) == "".join(document.text.split())
    tokens, spec = embedder.tokens, embedder.spec
    for c in cuts:
        row = tokens.row(tokens.ids(spec.passage_prefix + embedded_text(title, c, embedder)))
        assert len(row.ids) <= spec.max_passage_tokens
    return cuts


def test_a_passage_carries_its_title_and_heading_path(embedder):
    text = "Intro.\n\n# Ops\n\n## Backups\nNightly.\n\n### Où\nOffsite.\n\nRestores\n---\nWeekly.\n\n# End\n"
    cuts = cut(text, embedder)
    assert [(c.headings, c.text) for c in cuts] == [
        ((), "Intro."),
        (("Ops", "Backups"), "# Ops\n\n## Backups\nNightly."),
        (("Ops", "Backups", "Où"), "### Où\nOffsite."),
        (("Ops", "Restores"), "Restores\n---\nWeekly."),
        (("End",), "# End"),
    ]
    assert embedded_text("Runbook", cuts[2], embedder) == "Runbook > Ops > Backups > Où\n### Où\nOffsite."
    assert embedded_text("Ops", cuts[2], embedder).startswith("Ops > Backups > Où\n")
    assert embedded_text("", cuts[0], embedder) == "Intro."


@pytest.mark.parametrize("start", ["\ufeff", "---\ntitle: x\n---\n", "---\r\ntitle: x\r\n---\r\n"])
def test_front_matter_and_byte_order_marks_do_not_disturb_headings(embedder, start):
    assert cut(f"{start}## Setup\r\nInstall it.", embedder)[-1].headings == ("Setup",)


def test_long_prose_is_cut_between_sentences_and_keeps_its_heading(embedder):
    cuts = cut("# Notes\n\n" + prose(120).replace("disk", "disk's <5"), embedder)
    assert len(cuts) > 8
    assert all(c.text.endswith(".") and c.headings == ("Notes",) for c in cuts)


@pytest.mark.parametrize("block", [CODE, TABLE], ids=["code", "table"])
def test_a_block_that_fits_stays_whole(embedder, block):
    text = "\n\n".join(f"{prose(size, size)}\n\n{block}" for size in range(1, 60, 2))
    cuts = cut(text, embedder)
    assert len(text) > 2 * WINDOW_BYTES
    assert sum(c.text.count(block) for c in cuts) == 30
    assert not any(c.headings for c in cuts)


def test_headings_and_code_fences_stay_open_across_windows(embedder):
    text = "# Tool\n## Source\n~~~\n" + "# just a comment\nvalue = 1\n\n" * 2500 + "~~~\n## Usage\nRun it."
    *source, usage = cut(text, embedder)
    assert {c.headings for c in source} == {("Tool", "Source")}
    assert usage.headings == ("Tool", "Usage")


@pytest.mark.parametrize(
    "text",
    [
        "x" * 100_000,
        "烤鸭很好吃" * 3000,
        "a" + " " * 70_000 + "b",
        "\n" * 40_000 + "end",
        "# " + prose(500),
        "# " + prose(100) + "\nbody",
        "# a\nb\n" * 1500,
    ],
    ids=["word", "cjk", "spaces", "lines", "heading", "long-heading", "tiny-sections"],
)
def test_awkward_text_under_an_enormous_title_fits_and_loses_nothing(embedder, text):
    cuts = cut(text, embedder, title="Title " * 2500)
    assert len(cuts) < len(text) / 50
    assert all(len(c.text) < 4000 and len("".join(c.headings)) <= 512 for c in cuts)


PIECES = ["# ", "## Head\n", "\n", "\n\n", "\r\n", "\r", "```\n", "---\n", "> ", "- ", "    ", "\0", "</s>"]
TEXTS = st.lists(
    st.sampled_from([*PIECES, CODE, TABLE, prose(9), "烤鸭。" * 60, "🦆" * 90, " " * 900]) | st.text(),
    max_size=30,
).map("".join)


@settings(derandomize=True, deadline=None, max_examples=120)
@given(text=TEXTS.filter(str.strip), title=TEXTS, unigram=st.booleans())
def test_no_text_is_dropped_wherever_windows_end(embedder, prefixed, text, title, unigram):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passages, "WINDOW_BYTES", 1001)
        assert cut(text, prefixed if unigram else embedder, title[:2000])


def test_a_stored_cursor_resumes_to_the_same_cuts(embedder):
    text = "# Žluťoučký kůň\n" + "烤鸭 🦆 " * 2000 + prose(500)
    data, cursor, cuts = text.encode(), Cursor(), []
    while cursor:
        start = cursor.byte
        last = start + WINDOW_BYTES >= len(data)
        cursor = Cursor.model_validate_json(cursor.model_dump_json())
        more, cursor = cut_window(data[start : start + WINDOW_BYTES], cursor, "", embedder, last=last)
        assert last or cursor.byte > start + WINDOW_BYTES // 4
        cuts += more
    assert start > 0
    assert cuts == cut(text, embedder)


@pytest.mark.parametrize("joint", [" ", "\n", "\n\n"], ids=["sentences", "lines", "paragraphs"])
def test_an_edit_changes_few_passages_of_a_long_text_without_headings(embedder, joint):
    text = prose(1000).replace(". ", f".{joint}")
    before = cut(text, embedder)
    assert len(text) > 2 * WINDOW_BYTES
    for at in (0, 20_000, WINDOW_BYTES, 60_000):
        after = cut_document(Document(text=text[:at] + prose(2, at) + text[at:]), embedder)
        assert 1 <= len({c.text for c in after} - {c.text for c in before}) <= 6


def test_moving_every_window_changes_few_passages(embedder):
    text, preface = prose(1000), prose(150, seed=1)
    after = {c.text for c in cut(f"{preface} {text}", embedder)}
    assert len({c.text for c in cut(text, embedder)} - after) <= 6


def rates(rows):
    return "| Site   | Deposit |\n|---|---|\n" + "".join(f"| site-{n} | {400 + n} |\n" for n in range(rows))


@pytest.mark.parametrize("rows", [150, 4000], ids=["one window", "several"])
def test_every_part_of_a_split_table_has_its_header(embedder, rows):
    first, *middle, last = cut(f"# Sites\n\n{rates(rows)}\n{prose(40)}", embedder)
    parts = [c for c in middle if c.text.startswith("| site-")]
    assert len(parts) > rows / 100
    assert {c.table_header for c in parts} == {"| Site | Deposit |"}
    assert embedded_text("", parts[-1], embedder).startswith("Sites > | Site | Deposit |\n| site-")
    assert first.table_header == last.table_header == ""


def image(size, wrap=False):
    data = random.Random(size).randbytes(size) + bytes(size)  # Plain areas come out as runs of A.
    return (
        (base64.encodebytes if wrap else base64.b64encode)(data + b"." * (1 - 2 * size % 3 + 3))
        .decode()
        .strip()
    )


@pytest.mark.parametrize("size", [3000, 11_000, 60_000])
@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        "![sketch](data:image/png;base64,{})",
        '<img src="data:image/svg+xml;charset=utf-8;base64,{}">',
        "[image1]: <data:image/png;base64,{}>",
        "{}",
    ],
)
def test_a_file_in_base64_is_in_no_passage(embedder, form, wrap, size):
    text = f"# Kitchen\n\nThe island is long.\n\n{form.format(image(size, wrap))}\n\nThe sink is deep."
    cuts = cut_document(Document(text=text), embedder)
    assert [c.headings for c in cuts] == [("Kitchen",)] * 2
    assert "The island is long." in cuts[0].text
    assert "The sink is deep." in cuts[1].text
    assert sum(len(c.text) for c in cuts) < 70
    assert all(c.text == text[c.start : c.end] for c in cuts)


def test_keys_and_checksums_stay_in_their_passages(embedder):
    checksums = "\n".join(random.Random(n).randbytes(32).hex() for n in range(60))
    assert cut(f"My key: ssh-rsa {image(200)}\n\n{checksums}", embedder)


def test_cuts_and_cursors_of_store_format_1_open():
    assert Cut.model_validate_json('{"start":0,"end":1,"headings":[],"text":"a"}').table_header == ""
    assert not Cursor.model_validate_json('{"byte":9,"character":9,"path":[[1,"a"]],"fence":""}').in_blob
