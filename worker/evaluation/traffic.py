"""Fit a profile's screen to a deployment's own turns, and say what it would save."""

from collections.abc import Sequence

from recallq.errors import InvalidInput
from recallq.fields import Record
from worker.evaluation.calibration import recalibrated
from worker.evaluation.trials import FOLDS
from worker.profiles.profile import Profile
from worker.selection.rule import KINDS, Kind, Rule
from worker.selection.screen import Evidence, Scored, Screen, replay
from worker.selection.screen_fitting import fit_ceiling, picks_needed


class Saving(Record):
    """What one kind's ceiling did on traffic that it was not fitted to."""

    kind: Kind
    turns: int
    picks: int
    kept: float
    pairs_a_turn: float
    exhaustive_pairs_a_turn: float


def calibrate_screen(
    profile: Profile, traffic: Sequence[Evidence], target: float
) -> tuple[Profile, list[Saving], list[str]]:
    """Fit the screen to the profile's own rule, with no labels. Also returns what it saves, and notes."""
    calibration = profile.calibration
    if calibration.is_fitted:
        raise InvalidInput(f"{profile.name} has a fitted relevance, which scores few pairs with no screen.")
    ceilings, savings, notes = {}, [], []
    for kind in KINDS:
        rule = getattr(calibration, kind)
        shortlists = [scored for evidence in traffic if (scored := getattr(evidence, kind))]
        ceilings[kind] = fit_ceiling(shortlists, rule, target, picks_needed(target))
        if ceilings[kind]:
            savings.append(_saving(kind, shortlists, rule, target))
        else:
            ceilings[kind] = getattr(calibration.screen, kind, None)
            notes.append(_shortfall(kind, shortlists, rule, target))
    if not savings:
        raise InvalidInput(
            f"Too little evidence in {len(traffic):,} exhaustively scored turns. {' '.join(notes)} "
            "Turns leave evidence while there is no screen, in its audit, and with exhaustive=True."
        )
    screen = Screen(target=target, audit_share=(calibration.screen or Screen()).audit_share, **ceilings)
    return recalibrated(profile, calibration, screen), savings, notes


def _shortfall(kind: Kind, shortlists: Sequence[Sequence[Scored]], rule: Rule, target: float) -> str:
    picks = sum(len(replay(scored, rule, None)[0]) for scored in shortlists)
    more = picks_needed(target) - picks
    turns = f" (about {-(-more * len(shortlists) // picks):,} more turns)" if picks else ""
    return f"The screen for {kind} needs {more:,} more selected {kind}{turns}."


def _saving(kind: Kind, shortlists: Sequence[Sequence[Scored]], rule: Rule, target: float) -> Saving:
    """Replay each fifth of the turns, in their order, under a ceiling fitted to the rest."""
    picks = kept = pairs = all_pairs = 0
    turns = len(shortlists)
    for fold in range(FOLDS):
        start, end = (turns * n // FOLDS for n in (fold, fold + 1))
        ceiling = fit_ceiling([*shortlists[:start], *shortlists[end:]], rule, target, least_picks=1)
        for scored in shortlists[start:end]:
            (screened, some), (exhaustive, every) = replay(scored, rule, ceiling), replay(scored, rule, None)
            picks, kept = picks + len(exhaustive), kept + len(exhaustive & screened)
            pairs, all_pairs = pairs + some, all_pairs + every
    return Saving(
        kind=kind,
        turns=turns,
        picks=picks,
        kept=kept / picks,
        pairs_a_turn=pairs / turns,
        exhaustive_pairs_a_turn=all_pairs / turns,
    )
