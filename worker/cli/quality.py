"""Commands that measure a profile on labelled turns, and fit its calibration."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recallq.errors import Conflict, InvalidInput, Unavailable
from worker.cli.console import AsJson, ProfileName, open_store, plain, print_json, progress_bar, table

if TYPE_CHECKING:
    from worker.evaluation.calibration import Goal
    from worker.evaluation.sets import LabelledSet
    from worker.models.lanes import Lanes
    from worker.profiles.profile import Profile

Report = dict[str, Any]

_SETS_HELP = "Folders with memories.jsonl and turns.jsonl."
_HEADINGS = {
    "picks_a_turn": "a turn",
    "picks_a_turn_before": "a turn before",
    "recall_by_cosine": "by cosine",
    "recall_by_reranker": "by reranker",
    "wrong_picks": "wrong",
    "turns_with_wrong_sensitive": "wrong sensitive",
    "shortlist_recall": "shortlisted",
    "pairs_a_turn": "pairs",
    "exhaustive_pairs_a_turn": "pairs, unscreened",
    "interval": "95% interval",
}
_ONLY_IN_JSON = {"turns_with_wrong_pick", "p95_ms"}
_TEXT_CHARACTERS = 70


def evaluate(
    sets: Annotated[list[Path], typer.Argument(metavar="SET...", help=_SETS_HELP)],
    profile: ProfileName = None,
    against: Annotated[str | None, typer.Option(help="Compare with this profile.")] = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="Compare with every pair scored.")] = False,
    mistakes: Annotated[bool, typer.Option("--mistakes", help="List each miss and wrong pick.")] = False,
    examples: Annotated[bool, typer.Option(help="Use the facts' examples.")] = True,
    as_json: AsJson = False,
) -> None:
    """Measure a profile's recall on labelled turns. Beside a deployment, the default is its profile."""
    from worker.evaluation.figures import compare, tabulate
    from worker.evaluation.sets import read_set
    from worker.evaluation.turns import run_searches, run_turns
    from worker.profiles.loaded import load_models
    from worker.profiles.profile import misfit

    labelled = [read_set(folder) for folder in sets]
    labelled = labelled if examples else [each.without_examples() for each in labelled]
    lanes = _lanes()
    loaded = load_models(_resolved(profile), lanes)
    other = load_models(_resolved(against), lanes) if against else loaded if exhaustive else None
    notes = [
        f"Workers would refuse {each.name}: {cause}. Fit it with `recallq calibrate`."
        for each in ([loaded.profile, other.profile] if against and other else [loaded.profile])
        if (cause := misfit(each))
    ]
    reports: list[Report] = []
    with _counting(labelled, runs=2 if other else 1) as advance:
        for each in labelled:
            run = run_turns(each, loaded, exhaustive=False, baselines=True, advance=advance)
            report: Report = {"set": each.name, "figures": tabulate(run.judged), "warnings": run.warnings}
            report |= {"search": run_searches(each, loaded, lanes), "mistakes": run.mistakes * mistakes}
            if other:
                theirs = run_turns(
                    each, other, exhaustive=exhaustive, baselines=False, advance=advance
                ).judged
                report |= {"baseline": tabulate(theirs), "comparison": compare(run.judged, theirs)}
            reports.append(report)
    if as_json:
        print_json({"profile": loaded.profile.name, "sets": reports, "notes": notes})
        return
    for report in reports:
        print(f"{plain(report['set'])} with {plain(loaded.profile.name)}")
        _print_table(report["figures"])
        _print_table({"stage": stage, **metrics} for stage, metrics in report["search"].items())
        _print_table({"warning": code, "count": count} for code, count in report["warnings"].items())
        _print_table(report["mistakes"])
        if other and report["baseline"]:
            print(f"Baseline: {plain(other.profile.name)}{' with every pair scored' * exhaustive}")
            _print_table(report["baseline"])
            _print_table(report["comparison"])
    _print_notes(notes)


def calibrate(
    sets: Annotated[list[Path] | None, typer.Argument(metavar="[SET]...", help=_SETS_HELP)] = None,
    profile: ProfileName = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The profile to write.")] = Path(
        "calibrated.toml"
    ),
    facts_a_turn: Annotated[
        float | None, typer.Option(min=0, help="The most facts a turn, on average, in every set.")
    ] = None,
    miss_cost: Annotated[
        float | None,
        typer.Option(min=0.01, max=10_000, help="What a missed fact costs in needless ones; by default 20."),
    ] = None,
    skill_miss_cost: Annotated[
        float | None, typer.Option(min=0.01, max=10_000, help="The same for a skill; by default 5.")
    ] = None,
    from_traffic: Annotated[
        bool, typer.Option("--from-traffic", help="Fit the screen alone, to the deployment's own turns.")
    ] = False,
    target: Annotated[
        float, typer.Option(min=0.5, max=0.999, help="The share of picks that the screen must keep.")
    ] = 0.98,
    as_json: AsJson = False,
) -> None:
    """Fit a profile to labelled turns, and write the result for `profile apply` or `reembed start`."""
    from worker.evaluation.calibration import Goal

    goal = Goal(facts_a_turn, miss_cost, skill_miss_cost)
    if None not in (facts_a_turn, miss_cost) or (from_traffic and goal != Goal()):
        raise InvalidInput("Give at most one of --facts-a-turn, --miss-cost and --from-traffic.")
    if bool(sets) == from_traffic:
        raise InvalidInput("Name labelled sets or pass --from-traffic, and not both.")
    if output.suffix != ".toml" or output.is_dir() or not os.access(output.parent, os.W_OK):
        raise InvalidInput(f"--output: {output} must be a .toml file in a folder that can be written to.")
    try:
        report = (
            _from_sets(sets, profile, goal, target, output)
            if sets
            else _from_traffic(profile, target, output)
        )
    except OSError as error:
        raise InvalidInput(f"--output: cannot write {error.filename}: {error.strerror}") from None
    if as_json:
        print_json(report)
        return
    print("On turns that it was not fitted to:")
    _print_table(report["held_out"])
    _print_notes(report["notes"])
    print(f"Wrote {' and '.join(map(plain, report['files']))}.")
    print(f"Use it with `recallq profile apply {plain(output)}`", end="")
    print("." if from_traffic else ", or with `recallq reembed start` if its embedder is new.")


def _from_sets(
    folders: Sequence[Path], profile: str | None, goal: "Goal", target: float, output: Path
) -> Report:
    from worker.evaluation import calibration
    from worker.evaluation.sets import read_set
    from worker.profiles.loaded import load_models

    sets = [read_set(folder) for folder in folders]
    loaded = load_models(_resolved(profile), _lanes())
    with _counting(sets, runs=1) as advance:
        fitted = calibration.calibrate(sets, loaded, goal, target, advance)
    report = _write(fitted.profile, output, fitted.held_out, fitted.notes)
    if find_spec("matplotlib") is None:
        return report | {
            "notes": [*fitted.notes, "For a picture of the trade-off, install the `charts` extra."]
        }
    from worker.evaluation.charts import draw_tradeoff

    draw_tradeoff(fitted, picture := output.with_suffix(".png"))
    return report | {"files": [output, picture]}


def _from_traffic(name: str | None, target: float, output: Path) -> Report:
    from worker.evaluation.traffic import calibrate_screen
    from worker.profiles.loader import load_profile, resolve_profile
    from worker.selection.screen import Evidence
    from worker.switching.recorded import active_profile

    store = open_store()
    profile = resolve_profile(load_profile(name)) if name else active_profile(store)
    traffic = [Evidence.model_validate_json(each) for each in store.audit.traffic(profile.traffic_id)]
    profile, savings, notes = calibrate_screen(profile, traffic, target)
    return _write(profile, output, savings, notes)


def _write(profile: "Profile", output: Path, held_out: object, notes: list[str]) -> Report:
    from worker.profiles.loader import dump_profile

    output.write_text(dump_profile(profile.model_copy(update={"name": output.stem})), encoding="utf-8")
    return {"calibration": profile.calibration, "held_out": held_out, "notes": notes, "files": [output]}


def _lanes() -> "Lanes":
    from recallq.settings import Settings
    from worker.models.lanes import Lanes

    settings = Settings.from_env()
    return Lanes(settings.lanes, provider=settings.provider, precision=settings.precision)


def _resolved(name: str | None) -> "Profile":
    """Fitted to its models or not, since these commands are how it gets fitted."""
    from recallq.settings import Settings
    from worker import logs
    from worker.profiles.loader import DEFAULT_PROFILE, load_profile, resolve_models
    from worker.switching.recorded import active_profile

    logs.configure("warning")
    if name is None:
        with suppress(Unavailable, Conflict):  # No deployment runs here.
            return active_profile(open_store())
    return resolve_models(load_profile(name or Settings.from_env().profile or DEFAULT_PROFILE))


@contextmanager
def _counting(sets: Sequence["LabelledSet"], runs: int) -> Iterator[Callable[[], None]]:
    total = runs * sum(bool(turn.kinds) for labelled in sets for turn in labelled.turns)
    with progress_bar() as bar:
        task = bar.add_task("Scoring turns", total=total or None, note="")
        yield lambda: bar.advance(task)


def _print_table(records: Iterable[Mapping[str, Any] | Iterable[tuple[str, Any]]]) -> None:
    """Leaves out the columns that hold nothing."""
    if rows := [dict(record) for record in records]:
        keys = [
            key for key in rows[0] if key not in _ONLY_IN_JSON and any(row[key] is not None for row in rows)
        ]
        headings = {key: _HEADINGS.get(key, key.replace("_", " ")) for key in keys}
        numeric = {headings[key] for key in keys if not isinstance(rows[0][key], str)}
        cells = ([_cell(key, row[key]) for key in keys] for row in rows)
        print(table(cells, list(headings.values()), right=numeric), end="\n\n")


def _cell(key: str, value: object) -> str:
    if isinstance(value, tuple):
        return "{:+.0f} to {:+.0f}".format(*value)
    if isinstance(value, float):
        return (
            f"{value:.1f}"
            if key.endswith(("_ms", "passages"))
            else f"{value:.{2 if '_a_turn' in key else 3}f}"
        )
    text = "-" if value is None else str(value)
    return (
        text[: _TEXT_CHARACTERS - 1] + "…"
        if key in ("message", "text") and len(text) > _TEXT_CHARACTERS
        else text
    )


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(plain(note))
