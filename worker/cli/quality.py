"""Commands that measure a profile on labelled turns, and fit its calibration."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recallq.errors import InvalidInput
from worker.cli.console import AsJson, ProfileName, open_store, plain, print_json, progress_bar

if TYPE_CHECKING:
    from worker.evaluation.sets import LabelledSet
    from worker.models.lanes import Lanes
    from worker.profiles.loaded import Loaded
    from worker.profiles.profile import Profile

Report = dict[str, Any]

_SETS_HELP = "Folders with memories.jsonl and turns.jsonl."
_HEADINGS = {
    "wrong_picks": "wrong",
    "turns_with_wrong_pick": "wrong turns",
    "shortlist_recall": "shortlisted",
    "pairs_a_turn": "pairs",
    "exhaustive_pairs_a_turn": "pairs, unscreened",
    "interval": "95% interval",
}


def evaluate(
    sets: Annotated[list[Path], typer.Argument(metavar="SET...", help=_SETS_HELP)],
    profile: ProfileName = None,
    against: Annotated[str | None, typer.Option(help="Compare with this profile.")] = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="Compare with the screen off.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure a profile's selections on labelled turns. It needs no deployment."""
    from worker.evaluation.sets import read_set
    from worker.profiles.loaded import load_models
    from worker.profiles.profile import misfit

    labelled = [read_set(folder) for folder in sets]
    lanes = _lanes()
    loaded = load_models(_resolved(profile), lanes)
    baseline = load_models(_resolved(against), lanes) if against else loaded if exhaustive else None
    notes = [
        f"Workers would refuse {each.name}: {cause}. Fit it with `recallq calibrate`."
        for each in ([loaded.profile, baseline.profile] if against and baseline else [loaded.profile])
        if (cause := misfit(each))
    ]
    with _counting(labelled, runs=2 if baseline else 1) as advance:
        reports = [_evaluate(each, loaded, baseline, exhaustive, lanes, advance) for each in labelled]
    if as_json:
        print_json({"profile": loaded.profile.name, "sets": reports, "notes": notes})
        return
    for report in reports:
        print(f"{plain(report['set'])} with {plain(loaded.profile.name)}")
        _print_table(report["figures"])
        _print_table({"stage": stage, **metrics} for stage, metrics in report["search"].items())
        _print_table({"warning": code, "count": count} for code, count in report["warnings"].items())
        if baseline and report["baseline"]:
            print(f"Baseline: {plain(baseline.profile.name)}{' with no screen' * exhaustive}")
            _print_table(report["baseline"])
            _print_table(report["comparison"])
    _print_notes(notes)


def calibrate(
    sets: Annotated[list[Path] | None, typer.Argument(metavar="[SET]...", help=_SETS_HELP)] = None,
    profile: ProfileName = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The profile to write.")] = Path(
        "calibrated.toml"
    ),
    from_traffic: Annotated[
        bool, typer.Option("--from-traffic", help="Fit the screen alone, to the deployment's own turns.")
    ] = False,
    target: Annotated[
        float, typer.Option(min=0.5, max=0.999, help="The share of picks that the screen must keep.")
    ] = 0.98,
    as_json: AsJson = False,
) -> None:
    """Fit a profile's rule and screen, and write a profile for `profile apply` or `reembed start`."""
    if bool(sets) == from_traffic:
        raise InvalidInput("Name labelled sets or pass --from-traffic, and not both.")
    if output.suffix != ".toml" or output.is_dir() or not os.access(output.parent, os.W_OK):
        raise InvalidInput(f"--output: {output} must be a .toml file in a folder that can be written to.")
    try:
        report = _from_sets(sets, profile, target, output) if sets else _from_traffic(profile, target, output)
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


def _evaluate(
    labelled: "LabelledSet",
    loaded: "Loaded",
    baseline: "Loaded | None",
    exhaustive: bool,
    lanes: "Lanes",
    advance: Callable[[], None],
) -> Report:
    from worker.evaluation.turns import compare, run_searches, run_turns, tabulate

    run = run_turns(labelled, loaded, screened=True, advance=advance)
    report: Report = {
        "set": labelled.name,
        "figures": tabulate(run.judged),
        "warnings": run.warnings,
        "search": run_searches(labelled, loaded, lanes),
    }
    if baseline:
        other = run_turns(labelled, baseline, screened=not exhaustive, advance=advance)
        report |= {"baseline": tabulate(other.judged), "comparison": compare(run.judged, other.judged)}
    return report


def _from_sets(folders: Sequence[Path], profile: str | None, target: float, output: Path) -> Report:
    from worker.evaluation import calibration
    from worker.evaluation.charts import draw_tradeoff
    from worker.evaluation.sets import read_set
    from worker.profiles.loaded import load_models

    sets = [read_set(folder) for folder in folders]
    loaded = load_models(_resolved(profile), _lanes())
    with _counting(sets, runs=1) as advance:
        fitted = calibration.calibrate(sets, loaded, target, advance)
    report = _write(fitted.profile, output, calibration.summarise(fitted.held_out), fitted.notes)
    draw_tradeoff(fitted, picture := output.with_suffix(".png"))
    return report | {"files": [output, picture]}


def _from_traffic(name: str | None, target: float, output: Path) -> Report:
    from worker.evaluation.calibration import calibrate_screen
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
    return Lanes(settings.lanes, provider=settings.provider)


def _resolved(name: str | None) -> "Profile":
    """Fitted to its models or not, since these commands are how it gets fitted."""
    from recallq.settings import Settings
    from worker import logs
    from worker.profiles.loader import DEFAULT_PROFILE, load_profile, resolve_models

    logs.configure("warning")
    return resolve_models(load_profile(name or Settings.from_env().profile or DEFAULT_PROFILE))


@contextmanager
def _counting(sets: Sequence["LabelledSet"], runs: int) -> Iterator[Callable[[], None]]:
    total = runs * sum(bool(turn.kinds) for labelled in sets for turn in labelled.turns)
    with progress_bar() as bar:
        task = bar.add_task("Scoring turns", total=total or None, note="")
        yield lambda: bar.advance(task)


def _print_table(records: Iterable[Mapping[str, Any] | Iterable[tuple[str, Any]]]) -> None:
    if rows := [dict(record) for record in records]:
        headings = [_HEADINGS.get(key, key.replace("_", " ")) for key in rows[0]]
        lines = [headings, *([_cell(key, value) for key, value in row.items()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligns = ["<" if isinstance(value, str) else ">" for value in rows[0].values()]
        for line in lines:
            print(*(f"{cell:{a}{w}}" for cell, a, w in zip(line, aligns, widths, strict=True)), sep="  ")
        print()


def _cell(key: str, value: object) -> str:
    if isinstance(value, tuple):
        return "{:+.0f} to {:+.0f}".format(*value)
    if isinstance(value, float):
        return f"{value:.1f}" if key.endswith(("_ms", "_a_turn", "passages")) else f"{value:.3f}"
    return "-" if value is None else plain(value)


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(plain(note))
