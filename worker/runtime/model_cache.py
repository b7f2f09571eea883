"""The models that this process holds. They follow the profiles that are live in Redis."""

import time
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

import structlog

from recallq.errors import ModelError, ProfileError
from recallq.store import Store
from recallq.store.revisions import State
from recallq.store.wakeups import Queue
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loaded import Loaded
from worker.profiles.profile import Profile
from worker.runtime.drift import TOLERANCE, logit_drift
from worker.selection.bank import bank_for
from worker.switching.recorded import profile_in

log = structlog.get_logger()

M = TypeVar("M")

_RETRY_SECONDS = 30


class ModelCache:
    """The dicts are keyed by profile id. They are replaced, never changed, so a task can keep a snapshot."""

    def __init__(self, store: Store, queue: Queue, lanes: Lanes) -> None:
        self._store, self._queue, self._lanes = store, queue, lanes
        self.embedders: dict[str, Embedder] = {}
        self.serving: dict[str, Loaded] = {}
        self.errors: dict[str, str] = {}
        self._retry_at: dict[str, float] = {}
        # Profiles that share a model share one copy, which goes with the last of them.
        self._shared_embedders = WeakValueDictionary[str, Embedder]()
        self._shared_rerankers = WeakValueDictionary[str, Reranker]()

    @property
    def _serves(self) -> bool:
        return self._queue in ("rerank", "search")

    @property
    def precision(self) -> str:
        """How the loaded models run, such as "int8", or "fp32+int8" if they differ."""
        models: list[Embedder | Reranker] = [*self.embedders.values()]
        models += [loaded.reranker for loaded in self.serving.values()]
        return "+".join(sorted({model.precision for model in models}))

    def follow(self, state: State) -> None:
        """Load the next profile that is missing, so that the active one serves before another is fetched.

        Only the active one must load. Another that fails holds up its own switch, and is tried again.
        """
        wanted = [slot for slot in state.live if not (self._serves and slot is state.previous)]
        ids = {slot.profile for slot in wanted}
        self.embedders = {name: model for name, model in self.embedders.items() if name in ids}
        self.serving = {name: models for name, models in self.serving.items() if name in ids}
        missing = ids - self.embedders.keys()
        self.errors = {name: error for name, error in self.errors.items() if name in missing}
        for slot in wanted:
            resting = slot.profile in self.errors and time.monotonic() < self._retry_at[slot.profile]
            if slot.profile in missing and not resting:
                try:
                    self.load(slot.profile, profile_in(self._store, slot))
                    return
                except (ModelError, ProfileError) as error:
                    if slot is state.active:
                        raise
                    log.error("profile_not_loaded", profile=slot.name, error=error)
                    remedy = " Or run `recallq reembed drop-previous`." * (slot is state.previous)
                    self.errors = self.errors | {slot.profile: f"{error}{remedy}"}
                    self._retry_at[slot.profile] = time.monotonic() + _RETRY_SECONDS

    def load(self, profile_id: str, profile: Profile) -> None:
        embedder = _shared(
            self._shared_embedders, profile.revision, lambda: Embedder(profile.embedder, self._lanes)
        )
        if self._serves:
            spec = (profile.passage_reranker if self._queue == "search" else None) or profile.reranker
            reranker = _shared(self._shared_rerankers, spec.fingerprint, lambda: Reranker(spec, self._lanes))
            if (drift := logit_drift(self._store, reranker)) > TOLERANCE:
                log.warning("logit_drift", drift=round(drift, 3), advice="see `recallq doctor`")
            if self._queue == "rerank" and profile.calibration.is_fitted:
                bank_for(embedder)  # now, so that no turn waits for it
            self.serving = self.serving | {profile_id: Loaded(profile, embedder, reranker)}
        self.embedders = self.embedders | {profile_id: embedder}
        log.info("profile_loaded", profile=profile.name, revision=profile.revision)


def _shared(models: WeakValueDictionary[str, M], fingerprint: str, load: Callable[[], M]) -> M:
    return models.get(fingerprint) or models.setdefault(fingerprint, load())
