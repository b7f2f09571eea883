"""The scope argument, and what to say when it names no memories."""

import difflib
import sys
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.console import plain

if TYPE_CHECKING:
    from recallq import Client

Scope = Annotated[str, typer.Argument(help="Whose memories.")]
Also = Annotated[list[str] | None, typer.Option("--also", help="A further scope to read. May be repeated.")]

_SCOPES_COMPARED = 10_000


def report_empty(client: "Client", scopes: Sequence[str], *, fail: bool) -> None:
    """Name each scope that holds nothing, on standard error. With `fail`, exit if all of them do."""
    empty = [scope for scope in scopes if not client.count(scope)]
    known = {scope.casefold(): scope for scope in islice(client.scopes(), _SCOPES_COMPARED)} if empty else {}
    for scope in empty:
        close = difflib.get_close_matches(scope.casefold(), known, n=1)
        advice = f"Did you mean '{known[close[0]]}'?" if close else "`recallq list` shows the scopes."
        print(plain(f"recallq: the scope '{scope}' holds no memories. {advice}"), file=sys.stderr)
    if fail and len(empty) == len(scopes):
        raise typer.Exit(1)
