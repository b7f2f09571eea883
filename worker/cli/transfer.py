"""Import and export."""

import signal
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from recallq.errors import InvalidInput, Unavailable
from worker.cli.console import AsJson, plain, print_json, progress_bar

if TYPE_CHECKING:
    from recallq import Client
    from worker.transfer.imports import BadRow
    from worker.transfer.imports.report import Report
    from worker.transfer.imports.storing import Erased, Stored


def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, folders, or - for stdin.")],
    scope: Annotated[str | None, typer.Option(help="The scope of rows that name none.")] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None, typer.Option(help="How to read a date like 04/03/2031.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the memories are embedded.")] = False,
    as_json: AsJson = False,
) -> None:
    """Import JSON Lines, CSV, mem0 or MCP memories, skills, or Markdown and text files.

    Bad rows are named on standard error and the exit status is 1; the good rows are kept.
    Running it again makes no duplicates.
    """
    from recallq import Client, arguments
    from worker.transfer.imports import read_all
    from worker.transfer.imports.storing import store_rows

    scope = None if scope is None else arguments.scope(scope)
    paths = [Path("/dev/stdin") if path == Path("-") else path for path in paths]
    with Client() as client:
        importer = client.importer()
        report = _follow(store_rows(importer, read_all(paths, scope, date_order=dates, note=_tell)))
        _print_report(report, importer.replaced, as_json=as_json)
        if wait:
            _wait_embedded(client, list(report.by_scope))
    if report.bad or report.erased:
        raise typer.Exit(1)


def export(
    scope: Annotated[str | None, typer.Option(help="One scope. The default is all of them.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file, in place of stdout.")] = None,
) -> None:
    """Write memories as JSON Lines, which `recallq import` reads back."""
    from contextlib import nullcontext

    from recallq import Client
    from worker.transfer.export import export_memories, replacing

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a partial file is removed
    target = nullcontext(sys.stdout.buffer) if output is None or output == Path("-") else replacing(output)
    try:
        with Client() as client, target as file:
            count = export_memories(client, scope, file)
    except BrokenPipeError:
        raise  # As after `| head`. Typer exits quietly.
    except OSError as error:
        raise InvalidInput(f"cannot write {output or 'the export'}: {error.strerror}") from None
    _tell(f"Exported {_count(count, 'row')}.")


def _follow(outcomes: "Iterable[Stored | BadRow | Erased]") -> "Report":
    """Show the progress and each bad row, and return the totals."""
    from worker.transfer.imports import BadRow
    from worker.transfer.imports.report import Report

    report = Report()
    with progress_bar() as bar:
        task = bar.add_task("Importing", total=None, note="")
        try:
            for outcome in outcomes:
                report.add(outcome)
                if isinstance(outcome, BadRow):
                    likewise = f" (and {outcome.rows - 1:,} more like it)" if outcome.rows > 1 else ""
                    _tell(f"{outcome.place}: {outcome.cause}{likewise}")
                speed = f"{bar.tasks[0].speed or 0:,.0f} rows a second"
                bar.update(task, completed=report.imported, note=speed)
        except Unavailable:
            if report.imported:
                _tell(f"Stopped after {_count(report.imported, 'row')}. Run it again to import the rest.")
            raise
    return report


def _print_report(report: "Report", replaced: int, *, as_json: bool) -> None:
    for scope, rows in report.erased.items():
        _tell(
            f"The scope {scope!r} was erased during the import, so it holds none of its "
            f"{_count(rows, 'row')}. Run the import again to bring them back."
        )
    if replaced:
        _tell(f"{_count(replaced, 'row')} replaced other text under the same id.")
    if report.expired:
        _tell(f"{_count(report.expired, 'row')} had already expired, and will not be served.")
    if as_json:
        print_json(report.as_json())
    else:
        left_out = f"; left out {_count(report.bad, 'bad row')}" if report.bad else ""
        print(f"Imported {_count(report.imported, 'row')}{left_out}.")


def _wait_embedded(client: "Client", scopes: list[str]) -> None:
    from recallq.waiting import for_vectors

    _tell("Waiting for the bulk workers to embed them. They go on if you stop this command.")
    with progress_bar() as bar:
        task = bar.add_task("Embedding", total=len(scopes), note="scopes")

        def show_progress(scope: str) -> bool:
            left, _ = client.store.memories.unembedded(scope)
            bar.update(task, note=f"scopes, {left:,} memories left in this one")
            return False

        for scope in scopes:
            for_vectors(client.store, scope, timeout=None).result(meanwhile=partial(show_progress, scope))
            bar.advance(task)


def _tell(line: str) -> None:
    print(plain(line), file=sys.stderr)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
