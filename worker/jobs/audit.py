"""What a turn that was scored without the screen says about the screen."""

import structlog

from recallq.store import Store
from recallq.store.jobs import Job
from worker.profiles.loaded import Loaded
from worker.selection.screen import Evidence

log = structlog.get_logger()


def audit(store: Store, job: Job, loaded: Loaded, evidence: Evidence) -> None:
    """Keep an exhaustive turn's numbers, and hold the screen to its target."""
    screen = loaded.profile.calibration.screen
    if store.audit.record(
        job.profile,
        loaded.profile.traffic_id,
        evidence.model_dump_json(),
        selected=evidence.selected,
        kept=evidence.kept,
        target=screen.target if screen else None,
    ):
        log.warning("screen_switched_off", advice="refit it with `recallq calibrate --from-traffic`")
