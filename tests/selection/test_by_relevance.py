"""What `lite` selects, for messages as people type them."""

import random
from datetime import UTC, datetime

import pytest

from recallq import Fact, Skill
from tests.support.samples import BACKGROUND

CAT, DENTIST, BROTHER = BACKGROUND[4], BACKGROUND[11], BACKGROUND[1]
NUTS = "The user is allergic to peanuts."
LOG = "\n".join(f"12:00:{n % 60:02} INFO worker {n} flushed its cache" for n in range(430))
SKILLS = [
    Skill(name="book-table", description="Reserves a table at a restaurant."),
    Skill(name="set-reminder", description="Creates a reminder for a given day and time."),
    Skill(name="weather", description="Gives the forecast for a place."),
    Skill(name="deploy", description="Releases the app to production.", manual=True),
]
SKILL_NAMES = {skill.name for skill in SKILLS}


@pytest.fixture(scope="module")
def choose(scope_of):
    return scope_of(*BACKGROUND, NUTS, *SKILLS)


@pytest.mark.parametrize(
    ("message", "fact"), [("satay sauce recipe", NUTS), ("how do i install docker", BACKGROUND[5])]
)
def test_a_fact_is_found_with_no_word_in_common(choose, message, fact):
    assert fact in choose(message).ids[:2]


@pytest.mark.parametrize(
    ("message", "skill"),
    [("will I need an umbrella", "weather"), ("don't let me forget the bins", "set-reminder")],
)
def test_a_skill_is_found_with_no_word_in_common(choose, message, skill):
    assert SKILL_NAMES.intersection(choose(message).ids) == {skill}


def test_examples_bring_up_a_fact_that_its_text_would_not(scope_of):
    rule = Fact(id="rule", text="The user follows the Halvorsen rule.")
    taught = rule.model_copy(update={"examples": ("Write a birthday toast", "Draft a speech for my boss")})
    message = "help me with a speech for a wedding"
    before, after = (scope_of(*BACKGROUND, fact)(message).by_id["rule"] for fact in (rule, taught))
    assert before.relevance < 0.2 < 0.5 < after.relevance


@pytest.mark.parametrize("message", ["thanks!", "ok", "hi", "What is 17 times 23?", "Who wrote Middlemarch?"])
def test_a_message_that_needs_nothing_gets_next_to_nothing(choose, message):
    assert len(choose(message).ids) <= 2


def test_history_decides_a_follow_up_and_does_not_drown_a_new_topic(choose):
    dinner = "Find us a restaurant for dinner on Thursday"
    for earlier, skill in [(dinner, "book-table"), ("Will it rain on Thursday?", "weather")]:
        assert SKILL_NAMES.intersection(choose("and for Friday?", earlier).ids) == {skill}
    assert choose("And who is my dentist?", dinner).ids[0] == DENTIST


def test_each_request_of_a_message_gets_its_facts_and_its_skill(choose):
    assert {BROTHER, DENTIST} <= set(choose("Where does my brother live, and who is my dentist?").ids)
    both = choose("book a table for two tonight and remind me at six to leave").ids
    assert {"book-table", "set-reminder"} <= set(both)
    assert "weather" not in both


@pytest.mark.parametrize("layout", ["{log}\n{ask}", "{ask}\n{log}", "{log}\n{ask}\n{log}"])
@pytest.mark.parametrize("ask", ["What is my cat called?", "order more food for the cat"])
def test_a_request_is_found_wherever_it_stands_between_pastes(choose, layout, ask):
    chosen = choose(layout.format(log=LOG, ask=ask))
    assert CAT in chosen.ids
    assert chosen.warnings == {"message_shortened"}


@pytest.mark.parametrize(
    ("fact", "message"),
    [("The user is off to Nice in June.", "Nice?"), ("The user used to work in IT.", "IT")],
)
def test_one_word_is_a_message_like_any_other(scope_of, fact, message):
    assert scope_of(*BACKGROUND, fact)(message).ids[0] == fact


@pytest.mark.parametrize("message", ["What am I allergic to?", "List all my allergies"])
def test_ten_facts_that_all_apply_are_all_selected(scope_of, message):
    causes = [
        "walnuts",
        "aspirin",
        "prawns",
        "latex",
        "wasp stings",
        "mustard",
        "mango",
        "horses",
        "grass pollen",
        "wool",
    ]
    allergies = [f"The user is allergic to {cause}." for cause in causes]
    assert set(allergies) <= set(scope_of(*BACKGROUND, *allergies)(message).ids)


def test_repeats_take_one_place_whatever_their_examples(scope_of):
    first = Fact(id="first", text=NUTS, examples=["Plan a picnic", "Order a takeaway"])
    repeats = [first, "User is allergic to peanuts", "The user is very allergic to peanuts!"]
    newest, other = "The user has a peanut allergy.", "The user is allergic to aspirin."
    chosen = scope_of(*BACKGROUND, *repeats, newest, other)("What am I allergic to?", limit=2)
    assert set(chosen.ids) == {newest, other}
    assert chosen.by_id["first"].fate == "duplicate"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("The user lives in Leeds.", "The user moved to Bristol in May.", "Where do I live?"),
        (
            "The shop takes cards through SumUp.",
            "The shop dropped SumUp for Zettle.",
            "How do I refund a card?",
        ),
    ],
)
def test_an_outdated_fact_never_comes_alone(scope_of, old, new, message):
    choose = scope_of(old, *BACKGROUND, new)
    assert {old, new} <= set(choose(message).ids)
    assert new in choose(message, exclude=[old]).ids


def test_created_at_decides_which_fact_is_the_update(scope_of):
    shop = "The shop takes card payments through SumUp."
    dropped = Fact(id="dropped", text="SumUp was dropped for Zettle.")
    earlier = dropped.model_copy(update={"created_at": datetime(2020, 1, 1, tzinfo=UTC)})
    assert "dropped" in scope_of(shop, *BACKGROUND, dropped)("How do my customers pay?").ids
    assert "dropped" not in scope_of(shop, *BACKGROUND, earlier)("How do my customers pay?").ids


def test_a_sensitive_update_needs_its_own_bar(scope_of):
    secret = Fact(id="secret", text="SumUp was dropped after a fraud inquiry.", sensitive=True)
    choose = scope_of("The shop takes card payments through SumUp.", *BACKGROUND, secret)
    assert "secret" not in choose("How do my customers pay?", fill=True).ids


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("a birthday present for Tomas", False),
        ("a birthday present for my brother", False),
        ("Tell me about Tomas", False),
        ("Is Tomas still gambling?", True),
    ],
)
def test_naming_a_person_does_not_bring_up_their_secret(scope_of, message, expected):
    secret = Fact(id="secret", text="The user's brother Tomas has a gambling problem.", sensitive=True)
    assert ("secret" in scope_of(*BACKGROUND, secret)(message).ids) == expected


@pytest.mark.parametrize(
    ("secret", "turn"),
    [
        ("Tom Reed is about to be fired for fraud.", ["ok go ahead", "I need to email Tom Reed"]),
        ("Will is about to be fired for fraud.", ["Email Will the agenda"]),
        ("Zoë McKenzie is in rehab.", ["send zoe mckenzie the slides"]),
        ("The user is HIV positive.", ["How do I add a user in Linux?"]),
    ],
)
def test_a_name_in_any_spelling_or_in_the_history_does_not_bring_up_a_secret(scope_of, secret, turn):
    assert scope_of(Fact(text=secret, sensitive=True))(*turn).ids == []


def test_many_copies_and_short_facts_do_not_crowd_out_an_answer(scope_of):
    copies = [Fact(id=f"copy-{n}", text=NUTS) for n in range(60)]
    aspirin = "The user is allergic to aspirin."
    assert aspirin in scope_of(*BACKGROUND, *copies, aspirin)("What am I allergic to?").ids
    parts = ["CI", "Docker", "Postgres", "logging", "tests", "a roadmap", "docs", "Redis", "alerts", "Helm"]
    answer = "orca: a Go service that converts invoices to PDF"
    assert answer in scope_of(answer, *(f"orca uses {part}" for part in parts))("What does orca do?").ids


def test_with_room_for_one_fact_the_update_takes_it(scope_of):
    new = "The user quit nursing and works as a florist."
    assert scope_of("The user works as a nurse.", *BACKGROUND[3:], new)("What's my job?", limit=1).ids == [
        new
    ]


def test_a_long_fact_is_selected_by_its_best_part(scope_of):
    minutes = "The committee noted the report and agreed to meet again. " * 130
    long = Fact(id="long", text=f"{minutes}The spare key is under the blue flowerpot. {minutes}")
    choose = scope_of(*BACKGROUND, long)
    assert choose("Where is the spare key?").ids[0] == "long"
    assert choose("Who is my dentist?").ids[0] == DENTIST


@pytest.mark.parametrize("count", [12, 60])
def test_long_facts_on_the_same_topic_do_not_crowd_out_a_short_one(scope_of, count):
    lines = ["We looked for a hotel in town.", "The hotel was full.", "I was asked to book a hotel room."]
    notes = [Fact(text=" ".join(random.Random(n).choices(lines, k=90))) for n in range(count)]
    short = "The user needs a hotel with a lift."
    assert short in scope_of(short, *notes)("Book a hotel room").ids


def test_a_manual_skill_is_selected_only_when_named(choose):
    assert "deploy" not in choose("Release the app to production").by_id
    assert "deploy" in choose("Deploy the app to production").ids
    assert "deploy" in choose("before the cat wakes up, /deploy").ids


def test_the_budget_options_bound_and_fill_the_facts(choose, lite):
    message = "Who is my dentist?"
    assert choose(message, limit=0).ids == []
    filled = choose(message, limit=6, fill=True).ids
    assert (filled[0], len(filled)) == (DENTIST, 6)
    assert len(choose(message).ids) < 6
    assert 20 < sum(map(lite.embedder.tokens.count, choose(message, max_tokens=30, fill=True).ids)) <= 30
    excluded = choose(message, exclude=[DENTIST, ("another", CAT)], limit=16, fill=True)
    assert (excluded.by_id[DENTIST].fate, excluded.by_id[CAT].fate) == ("excluded", "selected")


def test_only_pairs_that_may_answer_are_scored(choose):
    chosen = choose("Who is my dentist?")
    assert [id for id, each in chosen.by_id.items() if each.score is not None] == [DENTIST]
    assert choose("Who is my dentist?", exhaustive=True).outcome.pairs_scored == len(chosen.by_id)
