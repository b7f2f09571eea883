"""Import and export."""

import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from recallq.errors import InvalidInput
from worker.cli.console import AsJson, plain, print_json, progress_bar

if TYPE_CHECKING:
    from recallq import Client

_BAD_ROWS_IN_JSON = 1000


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
    from recallq import Client
    from recallq.arguments import Arguments
    from worker.transfer.imports import BadRow, read_all
    from worker.transfer.imports.storing import store_rows

    if scope is not None:
        Arguments(scope=scope)
    paths = [Path("/dev/stdin") if path == Path("-") else path for path in paths]
    imported = bad = expired = 0
    bad_rows: list[dict[str, object]] = []
    scopes: set[str] = set()
    with Client() as client:
        importer = client.importer()
        with progress_bar() as bar:
            task = bar.add_task("Importing", total=None, note="")
            for outcome in store_rows(importer, read_all(paths, scope, date_order=dates, note=_tell)):
                if isinstance(outcome, BadRow):
                    _tell(f"{outcome.place}: {outcome.cause}")
                    if (bad := bad + outcome.rows) <= _BAD_ROWS_IN_JSON:
                        bad_rows.append(outcome._asdict())
                else:
                    imported, expired = imported + outcome.rows, expired + outcome.expired
                    bar.update(task, completed=imported, note=f"{bar.tasks[0].speed or 0:,.0f} rows a second")
                    if wait:
                        scopes.add(outcome.scope)
        if importer.replaced:
            _tell(f"{_count(importer.replaced, 'row')} replaced other text under the same id.")
        if expired:
            _tell(f"{_count(expired, 'row')} had already expired, and will not be served.")
        if as_json:
            print_json({"imported": imported, "bad": bad, "bad_rows": bad_rows})
        else:
            print(
                f"Imported {_count(imported, 'row')}"
                + (f"; left out {_count(bad, 'bad row')}." if bad else ".")
            )
        if wait:
            _wait_embedded(client, scopes)
    if bad:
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


def _wait_embedded(client: "Client", scopes: set[str]) -> None:
    from recallq.waiting import for_vectors

    _tell("Waiting for the bulk workers to embed them. They go on if you stop this command.")
    with progress_bar() as bar:
        task = bar.add_task("Embedding", total=len(scopes), note="scopes")
        for scope in scopes:
            for pause in for_vectors(client.store, scope, timeout=None):
                left, _ = client.store.memories.unembedded(scope)
                bar.update(task, note=f"scopes, {left:,} memories left in this one")
                time.sleep(pause)
            bar.advance(task)


def _tell(line: str) -> None:
    print(plain(line), file=sys.stderr)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
