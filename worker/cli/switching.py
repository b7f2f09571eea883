"""Commands that switch a deployment to another profile, and back."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from recallq.errors import Conflict, NotEmbedded, ProfileError
from worker.cli.console import AsJson, open_store, plain, print_json, progress_bar, table

if TYPE_CHECKING:
    from recallq.store import Store
    from worker.switching.plan import Plan
    from worker.switching.progress import Progress

Wait = Annotated[bool, typer.Option(help="Show progress until it is done. Ctrl-C ends only the waiting.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Verify and estimate, then stop.")]
_PROFILE_HELP = "A built-in name, or the path of a TOML file."


def start(
    profile: Annotated[str, typer.Option(help=_PROFILE_HELP)],
    wait: Wait = False,
    activate: Annotated[bool, typer.Option(help="Activate as soon as it is complete.")] = True,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Start embedding every memory with another profile."""
    _switch(profile, same_revision=False, automatic=activate, wait=wait, dry_run=dry_run, as_json=as_json)


def apply(
    profile: Annotated[str, typer.Argument(help=_PROFILE_HELP)],
    wait: Wait = True,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Switch to a new reranker or calibration. `recallq reembed rollback` undoes it."""
    _switch(profile, same_revision=True, automatic=True, wait=wait, dry_run=dry_run, as_json=as_json)


def show(as_json: AsJson = False) -> None:
    """Print the active profile, pinned to its commits and hashes."""
    from worker.profiles.loader import dump_profile
    from worker.switching.recorded import active_profile

    profile = active_profile(open_store())
    print_json(profile) if as_json else print(dump_profile(profile), end="")


def status(wait: Wait = False, as_json: AsJson = False) -> None:
    """Show the revisions, and how far a switch has got."""
    _report(open_store(), wait, as_json)


def activate(wait: Wait = False, as_json: AsJson = False) -> None:
    """Let the building profile take over, now or as soon as it is complete and loaded."""
    store = open_store()
    store.revisions.activate()
    _report(store, wait, as_json)


def rollback(wait: Wait = True, as_json: AsJson = False) -> None:
    """Go back to the previous profile. Its vectors are up to date, so nothing is embedded."""
    store = open_store()
    store.revisions.roll_back()
    _report(store, wait, as_json)


def cancel(as_json: AsJson = False) -> None:
    """End the switch, and delete the vectors that it made."""
    store = open_store()
    store.revisions.cancel()
    store.revisions.finish_dropping()
    _report(store, False, as_json)


def drop_previous(as_json: AsJson = False) -> None:
    """Delete the previous revision's vectors. After this there is no rollback."""
    store = open_store()
    store.revisions.drop_previous()
    store.revisions.finish_dropping()
    _report(store, False, as_json)


def _switch(
    name: str, *, same_revision: bool, automatic: bool, wait: bool, dry_run: bool, as_json: bool
) -> None:
    from recallq.settings import Settings
    from worker import logs
    from worker.models.lanes import Lanes
    from worker.profiles.loader import load_profile, resolve_profile
    from worker.switching import plan as planning
    from worker.switching import recorded

    logs.configure("warning")
    store, settings = open_store(), Settings.from_env()
    active = recorded.active_profile(store)
    store.revisions.require_no_switch()
    profile = resolve_profile(load_profile(name))
    if same_revision and profile.revision != active.revision:
        raise ProfileError(
            f"{name} has another embedder; switch with `recallq reembed start --profile {name}`"
        )
    plan = planning.plan(
        store, profile, Lanes(settings.lanes, provider=settings.provider, precision=settings.precision)
    )
    if not as_json:
        _print_plan(plan)
    elif dry_run:
        print_json(plan)
    notes = sys.stderr if as_json else sys.stdout
    if profile == active:
        print(f"{plain(active.name)} is already active, so nothing changes.", file=notes)
    if plan.replaces_previous:
        vectors = ", and its vectors will be deleted" if plan.drops_vectors else ""
        print(
            f"On activation, {plain(active.name)} replaces {plain(plan.replaces_previous)} as the previous "
            f"profile. There will be no rollback to {plain(plan.replaces_previous)}{vectors}.",
            file=notes,
        )
    plan.require_room()
    if not dry_run:
        store.revisions.start(recorded.entry_of(profile, recorded.alias_of(name)), automatic=automatic)
        store.wakeups.send("bulk")
        _report(store, wait, as_json)


def _print_plan(plan: "Plan") -> None:
    print(f"The models of {plain(plan.profile)} are verified. Its revision is {plan.revision}.")
    if plan.memories:
        duration, megabytes = timedelta(seconds=round(plan.seconds)), plan.bytes_needed / 1e6
        print(
            f"Embedding {plan.memories:,} memories takes about {duration} and {megabytes:,.1f} MB of Redis."
        )


def _report(store: "Store", wait: bool, as_json: bool) -> None:
    from worker.switching import progress
    from worker.switching.agreement import agreement

    now = _follow(store) if wait else progress.progress(store)
    if (other := now.building or now.previous) and other.revision != now.active.revision:
        now = now.model_copy(update={"agreement": agreement(store, now.active, other)})
    print_json(now) if as_json else _print_progress(now)
    if wait and now.parked:
        raise NotEmbedded("parked memories block the switch; correct or forget them, or run `recallq retry`")


def _follow(store: "Store") -> "Progress":
    """Wait until the switch is over, or until only the operator can move it on."""
    from worker.switching import progress

    store.revisions.activate_if_ready()
    now = progress.progress(store)
    if not (target := now.building):
        return now
    with progress_bar() as bar:
        task = bar.add_task(plain(target.name), note="", completed=now.embedded or 0)
        while now.building and not now.stuck:
            speed = bar.tasks[0].speed or 0
            note = f"{speed:,.0f} a second" if speed else plain("; ".join(now.waiting_for))
            bar.update(task, total=now.memories, completed=now.embedded, note=note)
            time.sleep(0.25)
            store.revisions.activate_if_ready()
            now = progress.progress(store)
        bar.update(task, completed=now.memories if now.embedded is None else now.embedded)
    if now.failing:
        raise ProfileError(
            f"still waiting for {'; '.join(now.waiting_for)}. `recallq reembed cancel` ends the switch"
        )
    if not now.building and now.active.profile != target.profile:
        raise Conflict("the switch was cancelled")
    return now


def _print_progress(now: "Progress") -> None:
    if not now.active.profile:
        print("No worker has recorded a profile yet.")
        return
    rows = [
        (state, f"{slot.name}  revision {slot.revision}  calibration {slot.profile}")
        for state, slot in (("active", now.active), ("building", now.building), ("previous", now.previous))
        if slot
    ]
    if now.building:
        rows.append(("embedded", f"{now.embedded:,} of {now.memories:,} memories"))
    if now.agreement is not None:
        alike = f"{now.agreement:.0%} of nearest neighbours are the same in both revisions, on a sample"
        rows.append(("agreement", alike))
    rows += [("waiting", f"for {obstacle}") for obstacle in now.waiting_for]
    rows += [("parked", f"{memory.scope} / {memory.id}: {memory.reason}") for memory in now.parked]
    print(table(rows))
