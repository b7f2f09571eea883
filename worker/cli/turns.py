"""Commands that score a turn and search a scope."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from worker.cli.console import AsJson, plain, print_json, table
from worker.cli.memories import Tags
from worker.cli.scopes import Also, Scope, report_empty

if TYPE_CHECKING:
    from recallq import SearchResult, Selection
    from recallq.results import Candidate, SelectedFact, SelectedSkill

Deadline = Annotated[float, typer.Option(help="Seconds, queue time included.")]
Explain = Annotated[bool, typer.Option("--explain", help="Show every candidate and its fate.")]
Exhaustive = Annotated[bool, typer.Option("--exhaustive", help="Score the whole shortlist.")]

_NUMBERS = ("relevance", "threshold", "score", "cosine", "dense", "lexical")
_EXPLAINED_CHARACTERS = 60


def turn(
    scope: Scope,
    message: str,
    history: Annotated[list[str] | None, typer.Option(help="An earlier message, oldest first.")] = None,
    also: Also = None,
    tags: Tags = None,
    limit: Annotated[int | None, typer.Option(help="The most facts, pinned ones aside.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The most tokens of facts.")] = None,
    fill: Annotated[bool, typer.Option("--fill", help="Go on below the threshold, up to those.")] = False,
    exclude: Annotated[list[str] | None, typer.Option(help="An id to leave out. May be repeated.")] = None,
    deadline: Deadline = 30,
    explain: Explain = False,
    exhaustive: Exhaustive = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print the block of text for a prompt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score a message, and print the facts and skills that it needs."""
    from recallq import Client

    client = Client()
    report_empty(client, [scope, *(also or ())], fail=not (as_json or prompt))
    selection = client.select(
        scope,
        message,
        history=history or (),
        also=also or (),
        tags=tags or (),
        limit=limit,
        max_tokens=max_tokens,
        fill=fill,
        exclude=exclude or (),
        deadline=deadline,
        explain=explain,
        exhaustive=exhaustive,
    )
    if as_json:
        print_json(dict(selection) | {"prompt": selection.prompt()})
    elif prompt:
        _print_lines(selection.prompt())
        for line in _warnings(selection):
            print(line, file=sys.stderr)
    else:
        _print_memories(selection, scope)
        _print_summary(selection, scope, f"{len(selection.facts) + len(selection.skills)} selected")
    _exit(selection)


def search(
    scope: Scope,
    query: str,
    kinds: Annotated[
        list[str] | None, typer.Option("--kind", help="Only a document, fact or skill. May be repeated.")
    ] = None,
    also: Also = None,
    tags: Tags = None,
    limit: Annotated[int, typer.Option(help="The most results of each kind.")] = 10,
    max_tokens: Annotated[int | None, typer.Option(help="The most tokens of passages.")] = None,
    rerank: Annotated[bool, typer.Option(help="Rerank, or stop after fusion.")] = True,
    unrestricted: Annotated[
        bool, typer.Option("--unrestricted", help="Also show sensitive facts and manual skills.")
    ] = False,
    deadline: Deadline = 30,
    explain: Explain = False,
    exhaustive: Exhaustive = False,
    as_json: AsJson = False,
) -> None:
    """Print the passages, facts and skills that answer a query."""
    from recallq import Client

    client = Client()
    report_empty(client, [scope, *(also or ())], fail=not as_json)
    only: dict[str, Any] = {"kinds": kinds} if kinds else {}
    found = client.search(
        scope,
        query,
        also=also or (),
        tags=tags or (),
        limit=limit,
        max_tokens=max_tokens,
        rerank=rerank,
        unrestricted=unrestricted,
        deadline=deadline,
        explain=explain,
        exhaustive=exhaustive,
        **only,
    )
    if as_json:
        print_json(found)
    else:
        for one in found.passages:
            print(
                f"{one.score:.3f}  {plain(_name(one.scope, one.document_id, scope))} [{one.start}:{one.end}]"
            )
            _print_lines(f"{one.table_header}\n{one.text}".strip("\n"), indent="    ")
            print()
        _print_memories(found, scope)
        if (number := len(found.passages) + len(found.facts) + len(found.skills)) and found.answered is False:
            print("Nothing here answers the query; these are only the nearest.")
        _print_summary(found, scope, f"{number} found")
    _exit(found)


def _print_lines(text: str, indent: str = "") -> None:
    for line in text.split("\n") if text else ():
        print(indent + plain(line.rstrip("\r").expandtabs()))


def _print_memories(result: "Selection | SearchResult", own_scope: str) -> None:
    def row(one: "SelectedFact | SelectedSkill") -> tuple[str, ...]:
        text = one.text if one.kind == "fact" else one.description
        return one.kind, _number(one.relevance, "pinned"), _name(one.scope, one.id, own_scope), text

    rows = [*map(row, result.facts), *map(row, result.skills)]
    if rows:
        print(table(rows))


def _print_summary(result: "Selection | SearchResult", own_scope: str, outcome: str) -> None:
    if result.explain:
        rows = [_explained(candidate, own_scope) for candidate in result.explain]
        print("\n" + table(rows, ["fate", "kind", *_NUMBERS, "id", "text"], right=_NUMBERS))
    for line in _warnings(result):
        print(line)
    print(f"{result.status}: {outcome}, {result.pairs_scored} pairs scored, {result.timings['total']:.0f} ms")


def _explained(one: "Candidate", own_scope: str) -> tuple[object, ...]:
    numbers = map(_number, (one.relevance, one.threshold, one.score, one.cosine))
    name = _name(one.scope, one.id, own_scope) + ("" if one.start is None else f" [{one.start}:{one.end}]")
    text = one.text[:_EXPLAINED_CHARACTERS] + "..." * (len(one.text) > _EXPLAINED_CHARACTERS)
    return one.fate, one.kind, *numbers, one.dense_rank or "-", one.lexical_rank or "-", name, text


def _warnings(result: "Selection | SearchResult") -> Iterator[str]:
    for warning in result.warnings:
        about = f" ({warning.memory_id})" if warning.memory_id else ""
        yield plain(f"warning: {warning.code}{about}: {warning.message}")


def _name(scope: str, id: str, own_scope: str) -> str:
    return id if scope == own_scope else f"{id} (in {scope})"


def _number(value: float | None, otherwise: str = "-") -> str:
    return otherwise if value is None else f"{value:.3f}"


def _exit(result: "Selection | SearchResult") -> None:
    raise typer.Exit(int(result.status in ("expired", "failed")))
