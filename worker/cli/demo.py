"""The demo: a whole deployment in a temporary folder, a few memories, and a few turns."""

import os
import tempfile
from typing import TYPE_CHECKING, Any

from worker.cli.console import ProfileName

if TYPE_CHECKING:
    from recallq import Client

MEMORIES: list[dict[str, Any]] = [
    {"text": "The user's name is Alice.", "pinned": True},
    {"text": "Alice is vegetarian."},
    {"text": "Alice's sister Eva has her birthday on 4 May and collects jazz records."},
    {"text": "When she flies, Alice books an aisle seat and avoids overnight flights."},
    {"text": "Alice drives a 2019 Škoda Octavia that is due for a service in March."},
    {"text": "Alice is training for a half marathon and runs three mornings a week."},
    {"text": "Alice is allergic to peanuts."},
    {"text": "Alice takes medication for migraines.", "sensitive": True},
    {
        "kind": "skill",
        "name": "book-table",
        "description": "Reserves a table at a restaurant.",
        "examples": ["Book us a table for tonight", "Find a restaurant for dinner and reserve it"],
    },
    {
        "kind": "skill",
        "name": "find-flights",
        "description": "Searches for flights and compares their prices.",
        "examples": ["Find me a flight to Rome", "How much does it cost to fly to Oslo in June?"],
    },
    {
        "kind": "document",
        "id": "runbook",
        "title": "Database runbook",
        "text": "# Migrations\n\nTake a verified backup before you apply a migration.\n\n"
        "# Alerts\n\nIf the disk is over 90% full, page whoever is on call.",
    },
]
# The facts that the first and the third need have no word in common with them.
TURNS = [
    ("Find us a restaurant for dinner tonight", []),
    ("And for Friday?", ["Find us a restaurant for dinner tonight"]),
    ("Suggest a snack for the train", []),
    ("What should I get my sister for her birthday?", []),
    ("I need a flight to Lisbon next week", []),
    ("thanks!", []),
]
QUERY = "What must happen before a migration?"


def demo(profile: ProfileName = None) -> None:
    """Start everything in a temporary folder, score a few sample turns, and stop."""
    from recallq import Client
    from recallq.settings import Settings
    from worker import logs
    from worker.operations.supervisor import Supervisor

    logs.configure("warning")
    with tempfile.TemporaryDirectory(prefix="recallq-") as folder:
        # Whatever Redis the user has set, the demo keeps out of it.
        os.environ.update(
            RECALLQ_REDIS_URL="", RECALLQ_BROKER_URL="", RECALLQ_DATA_DIR=folder, RECALLQ_LOG_LEVEL="warning"
        )
        os.environ.update({"RECALLQ_PROFILE": profile} if profile else {})
        print(
            "Starting a private Redis and four Celery workers. The first run downloads the models.",
            flush=True,
        )
        with Supervisor(Settings.from_env(), os.environ).running(), Client() as client:
            client.remember("alice", MEMORIES)
            client.wait_embedded("alice")
            print(f"Remembered {len(MEMORIES)} memories.")
            for message, history in TURNS:
                _show_turn(client, message, history)
            print(f"\nsearch> {QUERY}")
            for passage in client.search("alice", QUERY, limit=1).passages:
                print(f"  passage  {passage.title}: {' '.join(passage.text.split())}")


def _show_turn(client: "Client", message: str, history: list[str]) -> None:
    selection = client.select("alice", message, history=history, explain=True)
    reasons = {
        one.id: f"relevance {one.relevance:.2f}" for one in selection.explain if one.fate == "selected"
    }
    print(f"\nuser> {message}")
    for fact in selection.facts:
        print(f"  fact   {fact.text}  ({reasons.get(fact.id, 'pinned')})")
    for skill in selection.skills:
        print(f"  skill  {skill.name}  ({reasons[skill.id]})")
    passed_over, took = len(selection.explain) - len(reasons), selection.timings["total"]
    print(f"  passed over {passed_over} others; {selection.pairs_scored} pairs scored in {took:.0f} ms")
