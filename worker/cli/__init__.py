"""The `recallq` command. Its modules import the rest inside their functions, so that it starts quickly."""

import io
import os
import sys
from typing import Annotated

import typer

from recallq.errors import RecallqError
from worker.cli import demo, memories, operations, quality, running, serve, switching, transfer, turns
from worker.cli.console import plain


def _group(help: str) -> typer.Typer:
    # A pretty traceback would print local variables, which hold users' text.
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"recallq {version('recallq')}")
        raise typer.Exit


app = _group("The memory worker behind an AI assistant.")


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in (
    demo.demo,
    running.up,
    running.worker,
    serve.serve,
    serve.mcp,
    memories.remember,
    memories.update,
    turns.turn,
    turns.search,
    memories.list_,
    memories.count,
    memories.duplicates,
    memories.forget,
    memories.erase,
    transfer.import_,
    transfer.export,
    quality.evaluate,
    quality.calibrate,
    operations.status,
    operations.retry,
    operations.doctor,
    operations.metrics,
    operations.health,
):
    app.command(command.__name__.rstrip("_"))(command)

for name, help, commands in (
    (
        "reembed",
        "Switch to another embedder while turns go on.",
        (
            switching.start,
            switching.status,
            switching.activate,
            switching.cancel,
            switching.rollback,
            switching.drop_previous,
        ),
    ),
    (
        "profile",
        "Show the active profile, or change its reranker or calibration.",
        (switching.show, switching.apply),
    ),
    ("models", "Manage the models on this machine.", (running.pull,)),
):
    app.add_typer(group := _group(help), name=name)
    for subcommand in commands:
        group.command()(subcommand)


def main() -> None:
    # Set before NumPy loads: its idle threads would spin on the cores that the models need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every text.
    try:
        app(prog_name="recallq")
    except RecallqError as error:
        sys.exit(f"recallq: {plain(error)}")
