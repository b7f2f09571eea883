"""Keeps a logit profile's screen: audits it, and fits a new one to the deployment's own turns."""

import random
import time

import structlog

from recallq.requests import Turn
from recallq.store.audit import Audit, AuditLog
from worker.profiles.profile import Profile
from worker.selection.rule import KINDS
from worker.selection.screen import Ceiling, Evidence, Screen, replay
from worker.selection.screen_fitting import fit_ceiling, picks_needed

log = structlog.get_logger()

_READ_EVERY_SECONDS = 1
_LEAST_TURNS = 300  # so that the first fit sees more than one or two conversations
_FIT_EVERY_TURNS = 100
_FITTED_TURNS = 1000  # the latest; more would keep the next turn waiting


class ScreenKeeper:
    """Profiles are named by the id under which Redis records them. With `automatic`, it fits screens."""

    def __init__(self, audits: AuditLog, *, automatic: bool) -> None:
        self._audits, self._automatic = audits, automatic
        self._audit, self._of, self._read_at = Audit(), "", 0.0

    def screen_for(self, turn: Turn, profile_id: str, profile: Profile) -> Screen | None:
        """None if the turn is to be scored in full: by request, for the audit, or for want of a screen."""
        if profile.calibration.is_fitted or turn.exhaustive:
            return None
        screen = self._screen(profile_id, profile)
        return screen if screen and not self._audit.off and random.random() >= screen.audit_share else None

    def record(self, profile_id: str, profile: Profile, evidence: Evidence) -> None:
        """Keep the numbers of a turn that was scored in full, and hold the screen to its target."""
        screen, selected, kept = self._screen(profile_id, profile), 0, 0
        for kind in [kind for kind in KINDS if getattr(screen, kind, None)]:
            scored, rule = getattr(evidence, kind), getattr(profile.calibration, kind)
            picks, _ = replay(scored, rule, None)
            selected += len(picks)
            kept += len(picks & replay(scored, rule, getattr(screen, kind))[0])
        was_off, target = self._audit.off, (screen or Screen()).target
        audit = self._audit = self._audits.record(
            profile_id,
            profile.traffic_id,
            evidence.model_dump_json(),
            selected=selected,
            kept=kept,
            target=target,
        )
        if audit.off and not was_off:
            log.warning(
                "screen_switched_off", advice="turns are scored in full until a screen meets the target"
            )
        keeps_own = profile.calibration.screen and not (audit.off or audit.fitted)
        if (
            self._automatic
            and not keeps_own
            and audit.turns >= _LEAST_TURNS
            and audit.turns % _FIT_EVERY_TURNS == 0
        ):
            self._fit(profile_id, profile, screen or Screen())

    def _screen(self, profile_id: str, profile: Profile) -> Screen | None:
        if profile_id != self._of or time.monotonic() > self._read_at + _READ_EVERY_SECONDS:
            self._audit, self._of, self._read_at = self._audits.read(profile_id), profile_id, time.monotonic()
        if self._automatic and self._audit.fitted:
            return Screen.model_validate_json(self._audit.fitted)
        return profile.calibration.screen

    def _fit(self, profile_id: str, profile: Profile, old: Screen) -> None:
        """Only on turns since a screen last fell short, because the traffic has probably changed."""
        stored = self._audits.latest(profile.traffic_id, min(self._audit.turns, _FITTED_TURNS))
        traffic = [Evidence.model_validate_json(evidence) for evidence in stored]
        ceilings: dict[str, Ceiling | None] = {
            kind: fit_ceiling(
                [getattr(evidence, kind) for evidence in traffic],
                getattr(profile.calibration, kind),
                old.target,
                picks_needed(old.target),
            )
            for kind in KINDS
        }
        if fitted := {kind: ceiling for kind, ceiling in ceilings.items() if ceiling}:
            # A kind with too few picks keeps its ceiling, unless that is of a screen which fell short.
            screen = old.model_copy(update=ceilings if self._audit.off else fitted)
            self._audit = self._audits.apply(profile_id, screen.model_dump_json())
            log.info("screen_fitted", turns=len(traffic), kinds=list(fitted))
