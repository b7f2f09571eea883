import pytest

from tests.support.import_files import memories


def skill(tmp_path, front_matter):
    [one] = memories(tmp_path / "post/SKILL.md", f"---\n{front_matter}\n---\nSteps.")
    return one


@pytest.mark.parametrize(
    "description",
    [
        "Sorts tickets in three steps: read, label, assign.",
        "Posts to the #releases channel",
        "Counts the # of open tickets",
        "[Beta] Posts [a] [b]",
        "[Beta]",
        '"Ship it" and other requests',
        "*Always* use this",
        "@team `post` & tell: 100%",
        "C # and F # tips",
        r'"C:\Users\U99999999"',
        "#1 way to post",
    ],
)
def test_a_description_is_read_whole_as_it_was_written(tmp_path, description):
    assert skill(tmp_path, f"name: post\ndescription: {description}\nlicense: MIT").description == description


@pytest.mark.parametrize(
    "written",
    [
        '"Use when: it is #1"  # a comment',
        "'Use when: it is #1'\n$schema: x",
        "Use when:\nit is #1",
        ">-\n  Use when: it\n  is #1",
        "|\n  Use when: it is #1",
        "\n  Use when: it\n  is #1",
        "Use\n  when: it is\n  #1\n# a comment",
    ],
)
def test_a_description_may_be_quoted_or_span_lines(tmp_path, written):
    assert skill(tmp_path, f"# about\ndescription: {written}\nname: post").description == "Use when: it is #1"


@pytest.mark.parametrize(
    "written",
    [
        "[a, b c]",
        '"[a, b c]"',
        "a, b c",
        "['a', 'b c']",
        "\n- a\n- b c",
        "\n  - '#a'\n  - b c",
        "[a] [b c]",
        "#a #b c",
        "[#a, #b c]",
    ],
)
def test_tags_are_read_however_they_are_listed(tmp_path, written):
    assert skill(tmp_path, f"description: Posts.\ntags: {written}").tags == ("a", "b c")


def test_examples_and_other_keys_are_read_whole(tmp_path):
    one = skill(
        tmp_path,
        "name: post # short\ndescription: Posts.\nargument-hint: [channel] [text]\n"
        "examples:\n  - Post to #general\n  - Tell them: we shipped\n"
        "hooks:\n  - run: lint\nmetadata:\n  note: for us: only\n  version: 1.10",
    )
    assert (one.name, one.examples) == ("post", ("Post to #general", "Tell them: we shipped"))
    assert one.metadata == {
        "argument-hint": "[channel] [text]",
        "hooks": [{"run": "lint"}],
        "note": "for us: only",
        "version": "1.10",
    }


@pytest.mark.parametrize(
    ("written", "manual"), [("true", True), ('"True"', True), ("yes # for now", True), ("false", False)]
)
def test_a_skill_that_no_model_may_invoke_is_manual(tmp_path, written, manual):
    assert skill(tmp_path, f"description: Posts.\ndisable-model-invocation: {written}").manual == manual


@pytest.mark.parametrize(
    ("front_matter", "title", "tags"),
    [
        ("Title: Bread: part #2\ntags:\n- baking\n- '#home'", "Bread: part #2", ("baking", "home")),
        ("title:\ntags:\nlayout: {{ unfinished", "Heading", ()),
        ("tags: {a: b}", "Heading", ()),
    ],
)
def test_a_notes_front_matter_gives_its_title_and_tags(tmp_path, front_matter, title, tags):
    [note] = memories(tmp_path / "n-42.md", f"---\n{front_matter}\n---\n# Heading\nFold.")
    assert (note.title, note.tags) == (title, tags)
