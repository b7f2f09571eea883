"""Which profiles are live, and the steps of a switch between them."""

from pydantic import Field

from recallq.fields import Record
from recallq.store.script import Script


class Slot(Record):
    """A live profile. Profiles that share a revision share a generation, and so their vectors."""

    generation: str
    profile: str = ""  # the profile's id; empty until the first worker records one
    name: str = ""
    revision: str = ""
    automatic: bool = False  # of a building slot: whether it activates as soon as it may


class State(Record):
    active: Slot
    building: Slot | None = None
    previous: Slot | None = None
    dropping: dict[str, bool] = Field(default_factory=dict)

    @property
    def live(self) -> list[Slot]:
        return [slot for slot in (self.active, self.building, self.previous) if slot and slot.profile]


class Entry(Record):
    """A resolved profile as it is recorded. `alias` stands for how the operator named it."""

    profile: str
    name: str
    revision: str
    alias: str
    content: str


class Revisions:
    def __init__(self, script: Script) -> None:
        self._script = script

    def state(self) -> State:
        return State.model_validate_json(self._script("revisions.state"))

    def profile(self, profile_id: str) -> bytes:
        return bytes(self._script("revisions.profile", id=profile_id))

    def profiles(self) -> dict[str, bytes]:
        """Every profile that the deployment has run, by the id under which it was recorded."""
        flat = self._script("revisions.profiles")
        return {id.decode(): content for id, content in zip(flat[::2], flat[1::2], strict=True)}

    def is_recorded(self, id_or_alias: str) -> bool:
        return bool(self._script("revisions.is_recorded", alias=id_or_alias))

    def record_first(self, entry: Entry) -> bool:
        """Make this the active profile, unless there is one. Returns whether it did."""
        return self._record("revisions.record_first_profile", entry)

    def require_no_switch(self) -> None:
        self._script("revisions.require_no_switch")

    def start(self, entry: Entry, *, automatic: bool) -> None:
        self._record("revisions.start_switch", entry, automatic)

    def _record(self, operation: str, entry: Entry, automatic: bool = False) -> bool:
        slot = entry.model_dump(include={"profile", "name", "revision"})
        return bool(
            self._script(
                operation, [entry.content], once=True, slot=slot, alias=entry.alias, automatic=automatic
            )
        )

    def activate(self) -> None:
        """Let the building profile take over, now or as soon as it is complete and loaded."""
        self._script("revisions.activate", once=True)

    def activate_if_ready(self) -> None:
        self._script("revisions.activate_if_ready")

    def roll_back(self) -> None:
        self._script("revisions.roll_back", once=True)

    def cancel(self) -> None:
        self._script("revisions.cancel", once=True)

    def drop_previous(self) -> None:
        self._script("revisions.drop_previous", once=True)

    def finish_dropping(self) -> None:
        while self._script("revisions.drop_page"):
            pass

    def sample(self, scopes: int, limit: int) -> dict[str, list[int]]:
        """Up to `limit` random versions from each of a few random scopes, by epoch."""
        sampled = self._script("revisions.sample", scopes=scopes, limit=limit)
        return {epoch.decode(): list(map(int, versions)) for epoch, versions in sampled}
