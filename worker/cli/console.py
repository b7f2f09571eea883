"""What the commands share: their common options, and printing users' text as text."""

import json
import sys
from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

    from recallq.store import Store

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ProfileName = Annotated[
    str | None, typer.Option("--profile", help="stem, lite, multilingual, or a TOML file.")
]

# Control characters could move the cursor or recolour the screen, and direction marks reorder a line.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE} | dict.fromkeys(range(0xD800, 0xE000), "\ufffd")


def plain(text: object) -> str:
    """One line that a terminal shows as it is."""
    return str(text).translate(_ESCAPES)


def table(
    rows: Iterable[Sequence[object]], headers: Sequence[str] = (), *, right: Container[str] = ()
) -> str:
    """Aligned lines of plain text, never wrapped or cut. `right` names the headers of numeric columns."""
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(header, justify="right" if header in right else "left") for header in headers]
    grid = Table(*columns, box=None, pad_edge=False, show_header=bool(headers))
    for row in rows:
        grid.add_row(*map(plain, row))
    console = Console(width=sys.maxsize, markup=False, emoji=False, highlight=False, color_system=None)
    with console.capture() as capture:
        console.print(grid)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2))


def open_store() -> "Store":
    from recallq.settings import Settings
    from recallq.store import Store

    return Store(Settings.from_env())


def progress_bar() -> "Progress":
    """A bar with a count, a `note` field and the time left, on standard error if that is a terminal."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
    )
