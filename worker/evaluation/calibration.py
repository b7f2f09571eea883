"""Fit a profile's calibration to labelled sets, or its screen alone to a deployment's traffic."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from recallq.errors import InvalidInput, ModelError
from recallq.fields import Record
from worker.evaluation.fitting import Sample, fit_ceiling, fit_follow_up, fit_rule, picks_needed
from worker.evaluation.sets import IndexedScope, LabelledSet, LabelledTurn, index_scopes
from worker.evaluation.turns import Judged, figures, kept
from worker.profiles.loaded import Loaded
from worker.profiles.profile import Profile, misfit
from worker.selection.calibration import Calibration
from worker.selection.focus import Cue, FollowUp
from worker.selection.pipeline import NoVector, gauge_for, line_up
from worker.selection.rule import KINDS, FactRule, Kind, Rule, SkillRule
from worker.selection.scoring import score
from worker.selection.screen import Ceiling, Evidence, Scored, Screen, replay

FOLDS = 5
LEAST_TURNS = 10  # of a kind, each with a wanted memory in its shortlist; likewise of follow-ups


class Trial(NamedTuple):
    """One kind of one labelled turn, scored in full."""

    set_name: str
    fold: int
    turn: LabelledTurn
    kind: Kind
    ids: list[str]
    sample: Sample

    def judge(self, rule: Rule, ceiling: Ceiling | None) -> Judged:
        contest = replay(self.sample.scored, rule, ceiling)
        picked = frozenset(self.ids[at] for at in contest.selected())
        return Judged(self.turn, self.kind, frozenset(self.ids), picked, contest.pairs_taken)


class HeldOut(NamedTuple):
    """A trial under a rule and a ceiling that were fitted without its fold."""

    set_name: str
    screened: Judged
    exhaustive: Judged


class Fitted(NamedTuple):
    profile: Profile
    trials: list[Trial]
    held_out: list[HeldOut]
    notes: list[str]


class Validation(Record):
    """One kind of one set, under fits that had not seen its scope."""

    set: str
    kind: Kind
    turns: int
    cost: int
    recall: float | None
    precision: float | None
    kept: float | None  # of the picks made with no screen
    pairs_a_turn: float
    exhaustive_pairs_a_turn: float


class Saving(Record):
    """What one kind's ceiling did on traffic that it was not fitted to."""

    kind: Kind
    turns: int
    picks: int
    kept: float
    pairs_a_turn: float
    exhaustive_pairs_a_turn: float


def calibrate(
    sets: Sequence[LabelledSet], loaded: Loaded, target: float, advance: Callable[[], None]
) -> Fitted:
    """Score every labelled turn in full, calling `advance` after each, and fit all that the labels allow."""
    notes: list[str] = []
    scopes = [list(index_scopes(labelled, loaded.embedder)) for labelled in sets]
    try:
        follow_up = _follow_up([scope for own in scopes for scope in own], loaded, notes)
        reading = loaded._replace(profile=_recalibrated(loaded.profile, follow_up=follow_up))
        trials = [
            trial
            for labelled, own in zip(sets, scopes, strict=True)
            for trial in _trials(labelled.name, own, reading, advance)
        ]
    except NoVector:
        raise ModelError(
            "The embedder gave NaN or zeros for a message, so it cannot be calibrated."
        ) from None

    by_kind = {kind: [trial for trial in trials if trial.kind == kind] for kind in KINDS}
    by_kind = {kind: own for kind, own in by_kind.items() if _informative(own) >= LEAST_TURNS}
    if not by_kind:
        raise InvalidInput(
            f"Fitting needs {LEAST_TURNS} turns with a wanted fact in the shortlist, or as many for skills. "
            "Label more turns; a few hundred give a dependable fit."
        )
    old = loaded.profile.calibration
    rules, ceilings = {}, {}
    held_out: list[HeldOut] = []
    for kind, own in by_kind.items():
        rules[kind], ceilings[kind] = _fit(own, getattr(old, kind), target, picks_needed(target))
        held_out += _cross_validate(own, rules[kind], target, screened=ceilings[kind] is not None)
        if ceilings[kind] is None:
            notes.append(f"{kind.title()} are scored in full: a screen needs {picks_needed(target)} picks.")
    for kind in set(KINDS) - set(by_kind):
        rules[kind], ceilings[kind] = _unfitted(kind, loaded.profile, next(iter(rules.values())), notes)
    screen = _screen(old, target, ceilings)
    profile = _recalibrated(loaded.profile, **rules, follow_up=follow_up, screen=screen)
    return Fitted(profile, trials, held_out, notes)


def summarise(held_out: Sequence[HeldOut]) -> list[Validation]:
    groups = defaultdict(list)
    for set_name, screened, exhaustive in held_out:
        groups[set_name, screened.kind].append((screened, exhaustive))
    rows = []
    for (set_name, kind), pairs in sorted(groups.items()):
        ours, full = (figures(kind, "all", judged) for judged in zip(*pairs, strict=True))
        rows.append(
            Validation(
                set=set_name,
                **ours.model_dump(include=set(Validation.model_fields)),
                kept=kept(pairs),
                exhaustive_pairs_a_turn=full.pairs_a_turn,
            )
        )
    return rows


def calibrate_screen(
    profile: Profile, traffic: Sequence[Evidence], target: float
) -> tuple[Profile, list[Saving], list[str]]:
    """Fit the screen to the profile's own rule, with no labels. Also returns what it saves, and notes."""
    ceilings, savings, notes = {}, [], []
    for kind in KINDS:
        rule = getattr(profile.calibration, kind)
        shortlists = [scored for evidence in traffic if (scored := getattr(evidence, kind))]
        ceilings[kind] = fit_ceiling(shortlists, rule, target, picks_needed(target))
        if ceilings[kind]:
            savings.append(_saving(kind, shortlists, rule, target))
        else:
            ceilings[kind] = getattr(profile.calibration.screen, kind, None)
            notes.append(_shortfall(kind, shortlists, rule, target))
    if not savings:
        raise InvalidInput(
            f"Too little evidence in {len(traffic):,} exhaustively scored turns. {' '.join(notes)} "
            "Turns leave evidence while there is no screen, in its audit, and with exhaustive=True."
        )
    return _recalibrated(profile, screen=_screen(profile.calibration, target, ceilings)), savings, notes


def _recalibrated(profile: Profile, **changes: object) -> Profile:
    changes |= {"reranker": profile.reranker.fingerprint, "revision": profile.revision}
    return profile.model_copy(update={"calibration": profile.calibration.model_copy(update=changes)})


def _screen(old: Calibration, target: float, ceilings: dict[Kind, Ceiling | None]) -> Screen | None:
    audit_share = (old.screen or Screen()).audit_share
    return Screen(target=target, audit_share=audit_share, **ceilings) if any(ceilings.values()) else None


def _follow_up(scopes: Sequence[IndexedScope], loaded: Loaded, notes: list[str]) -> FollowUp | None:
    """Fit the cut-offs to the short turns with history, of which those in the group "follow-up" are one."""
    profile, focus = loaded.profile, loaded.profile.queries.focus
    if focus is None:
        return None
    measured = []
    for scope in scopes:
        for turn in scope.turns:
            if (earlier := focus.recent(turn.history)) and focus.cue(turn.message) is Cue.WEAK:
                gauge = gauge_for(turn, scope.index, loaded.embedder, None)
                thread = earlier[-1][: profile.queries.history_characters]
                measured.append((*gauge.follow_up(thread, turn.message), turn.group == "follow-up"))
    follow_ups = sum(follows for *_, follows in measured)
    if min(follow_ups, len(measured) - follow_ups) >= LEAST_TURNS:
        return fit_follow_up(measured)
    if profile.calibration.revision == profile.revision:
        return profile.calibration.follow_up
    notes.append("Too few turns have history to fit calibration.follow_up, so only openers mark a follow-up.")
    return None


def _trials(
    set_name: str, scopes: Sequence[IndexedScope], loaded: Loaded, advance: Callable[[], None]
) -> Iterator[Trial]:
    for scope_number, scope in enumerate(scopes):
        for turn_number, turn in enumerate(scope.turns):
            lineup = line_up(turn, scope.index, loaded.selector, None, None)
            fold = (scope_number if len(scopes) > 1 else turn_number) % FOLDS
            slates = {kind: getattr(lineup, kind) for kind in turn.kinds}
            score(list(slates.values()), loaded.reranker, None)
            for kind, slate in slates.items():
                scored, wanted = slate.scored(), getattr(turn, kind)
                ids = [scope.ids[version] for version in scored]
                sample = Sample(list(scored.values()), [id in wanted for id in ids], len(wanted))
                yield Trial(set_name, fold, turn, kind, ids, sample)
            advance()


def _informative(trials: Sequence[Trial]) -> int:
    return sum(any(trial.sample.right) for trial in trials)


def _fit(
    trials: Sequence[Trial], start: Rule, target: float, least_picks: int
) -> tuple[Rule, Ceiling | None]:
    rule = fit_rule([trial.sample for trial in trials], start)
    return rule, fit_ceiling([trial.sample.scored for trial in trials], rule, target, least_picks)


def _cross_validate(
    trials: Sequence[Trial], start: Rule, target: float, *, screened: bool
) -> Iterator[HeldOut]:
    for fold in sorted({trial.fold for trial in trials}):
        others = [trial for trial in trials if trial.fold != fold]
        if _informative(others):
            rule, ceiling = _fit(others, start, target, least_picks=1)
            for trial in trials:
                if trial.fold == fold:
                    yield HeldOut(
                        trial.set_name,
                        trial.judge(rule, ceiling if screened else None),
                        trial.judge(rule, None),
                    )


def _unfitted(kind: Kind, profile: Profile, other: Rule, notes: list[str]) -> tuple[Rule, Ceiling | None]:
    """The rule of a kind with too few labels. It is never one that was fitted to other models."""
    old: Rule = getattr(profile.calibration, kind)
    if not misfit(profile):
        notes.append(f"Too few labels for {kind}, so their rule is unchanged.")
        return old, getattr(profile.calibration.screen, kind, None)
    notes.append(
        f"Too few labels for {kind}, so they borrow the other kind's rule. Label some to fit their own."
    )
    blank = FactRule if kind == "facts" else SkillRule
    rule = blank(cosine_weight=other.cosine_weight, window=other.window, limit=old.limit)
    return rule.moved_to(other.threshold), None


def _shortfall(kind: Kind, shortlists: Sequence[Sequence[Scored]], rule: Rule, target: float) -> str:
    picks = sum(len(replay(scored, rule, None).selected()) for scored in shortlists)
    more = picks_needed(target) - picks
    turns = f" (about {-(-more * len(shortlists) // picks):,} more turns)" if picks else ""
    return f"The screen for {kind} needs {more:,} more selected {kind}{turns}."


def _saving(kind: Kind, shortlists: Sequence[Sequence[Scored]], rule: Rule, target: float) -> Saving:
    """Replay each fifth of the turns, in their order, under a ceiling fitted to the rest."""
    picks = shared = pairs = all_pairs = 0
    for fold in range(FOLDS):
        start, end = (len(shortlists) * n // FOLDS for n in (fold, fold + 1))
        ceiling = fit_ceiling([*shortlists[:start], *shortlists[end:]], rule, target, least_picks=1)
        for scored in shortlists[start:end]:
            screened, exhaustive = replay(scored, rule, ceiling), replay(scored, rule, None)
            picks += len(exhaustive.selected())
            shared += len(set(exhaustive.selected()) & set(screened.selected()))
            pairs += screened.pairs_taken
            all_pairs += exhaustive.pairs_taken
    turns = len(shortlists)
    return Saving(
        kind=kind,
        turns=turns,
        picks=picks,
        kept=shared / picks,
        pairs_a_turn=pairs / turns,
        exhaustive_pairs_a_turn=all_pairs / turns,
    )
