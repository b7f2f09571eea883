from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from recallq import Fact
from recallq.outcomes import Outcome
from recallq.requests import Turn
from worker.evaluation.sets import index_memories
from worker.models.lanes import Lanes
from worker.profiles.loaded import load_models
from worker.profiles.loader import load_profile, resolve_profile
from worker.selection.pipeline import select


class Chosen(NamedTuple):
    ids: list[str]  # in the order of the selection
    by_id: dict
    outcome: Outcome

    @property
    def warnings(self):
        return {warning.code for warning in self.outcome.warnings}


@pytest.fixture(scope="package")
def lite():
    return load_models(resolve_profile(load_profile("lite")), Lanes())


@pytest.fixture(scope="package")
def scope_of(lite):
    """Index memories, oldest first, and give a function that selects among them. A string is a fact's id."""

    def scope_of(*given, selector=lite.selector):
        memories = [Fact(id=each, text=each) if isinstance(each, str) else each for each in given]
        for day, memory in enumerate(memories):
            created = memory.created_at or datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
            memories[day] = memory.model_copy(update={"created_at": created})
        index = index_memories(memories, lite.embedder)

        def choose(message, *history, screen=None, **options):
            turn = Turn(message=message, history=history, explain=True, **options)
            outcome, _ = select(turn, {"scope": index}, selector, None, screen)
            by_id = {memories[each.version].id: each for each in outcome.candidates}
            return Chosen([id for id, each in by_id.items() if each.fate == "selected"], by_id, outcome)

        return choose

    return scope_of
