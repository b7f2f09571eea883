"""A claimed turn: bring its scopes' indexes up to date, then select."""

from recallq.outcomes import Outcome
from recallq.requests import Turn
from worker.jobs.audit import ScreenKeeper
from worker.jobs.preparation import Claim, prepare
from worker.selection.pipeline import select
from worker.selection.screen import Evidence

TEST_TURN = "recallq-doctor"  # the id of a turn that is no sample of the traffic


def score_turn(claim: Claim, screens: ScreenKeeper) -> tuple[Outcome, Evidence | None]:
    """Raises `NotReady` while an index is loading."""
    prepared = prepare(claim, ["memories"])
    if not prepared.memories:  # Its scopes were erased or emptied while it waited.
        return prepared.completed(Outcome(status="complete")), None
    turn = Turn.model_validate_json(claim.job.request)
    screen = screens.screen_for(turn, claim.job.profile, claim.loaded.profile)
    outcome, evidence = select(turn, prepared.memories, claim.loaded.selector, prepared.deadline, screen)
    return prepared.completed(outcome, explained=turn.explain), evidence
