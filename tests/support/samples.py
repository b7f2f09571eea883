import itertools

from recallq import Document, Fact, Skill

DINNER = "Find us a restaurant for dinner tonight"
DIET = Fact(id="diet", text="Alice is vegetarian, and for dinner she likes Indian restaurants best.")
CAR = Fact(id="car", text="Alice drives an Octavia that is due for a service in March.")
BOOK = Skill(
    name="book-table",
    description="Reserves a table at a restaurant.",
    examples=["Find a restaurant for dinner and reserve it"],
    body="Call them.",
)
BACKUP = "What must happen before a database migration?"
RUNBOOK = Document(
    id="runbook",
    title="Runbook",
    text="# Migrations\n\nTake a verified backup before applying a database migration.\n\n"
    "# Alerts\n\nIf the disk is nearly full, page whoever is on call.",
)


def filler(count):
    people = ["Bob", "Eva", "Jan", "Mia", "Tom"]
    things = ["violin", "tractor", "telescope", "kayak", "printer", "ladder", "parrot"]
    pairs = itertools.cycle(itertools.product(people, things))
    return [
        Fact(id=f"f{n}", text="{} bought a {} in {}.".format(*next(pairs), 1000 + n)) for n in range(count)
    ]


def ids(selection):
    return [memory.id for memory in selection.facts + selection.skills]


def codes(result):
    return {warning.code for warning in result.warnings}


BACKGROUND = [
    "The user rides a cargo bike to work.",
    "The user's brother Tomas lives in Porto.",
    "The user teaches chemistry at a secondary school.",
    "The user sings in a choir on Tuesdays.",
    "The user has a tabby cat called Miso.",
    "The user's desktop runs Debian.",
    "The user prefers aisle seats.",
    "The user drinks green tea in the morning.",
    "The user's son Leo is four.",
    "The user reads crime novels.",
    "The user keeps bees at the allotment.",
    "The user's dentist is Dr Okafor.",
    "The user wears size 43 shoes.",
    "The user is saving for a new roof.",
]
