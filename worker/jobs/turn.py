"""A claimed turn: bring its scopes' indexes up to date, then select."""

import random

from recallq.outcomes import Outcome
from recallq.requests import Turn
from worker.jobs.preparation import Claim, prepare
from worker.selection.pipeline import select
from worker.selection.screen import Evidence

TEST_TURN = "recallq-doctor"  # the id of a turn that is no sample of the traffic


def score_turn(claim: Claim) -> tuple[Outcome, Evidence | None]:
    """Raises `NotReady` while an index is loading."""
    prepared = prepare(claim, ["memories"])
    if not prepared.memories:  # Its scopes were erased or emptied while it waited.
        return prepared.completed(Outcome(status="complete")), None
    turn = Turn.model_validate_json(claim.job.request)
    screen = claim.loaded.profile.calibration.screen
    audited = screen is not None and random.random() < screen.audit_share
    screened = not (turn.exhaustive or audited or claim.job.screen_off)
    [index, *_] = prepared.memories.values()
    outcome, evidence = select(turn, index, claim.loaded.selector, prepared.deadline, screened=screened)
    return prepared.completed(outcome, explained=turn.explain), evidence
