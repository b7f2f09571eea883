"""Commands that score a turn and search documents."""

from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.console import AsJson, plain, print_json
from worker.cli.memories import Scope

if TYPE_CHECKING:
    from recallq import SearchResult, Selection

Tags = Annotated[list[str] | None, typer.Option("--tag", help="Consider only memories with any of these.")]
Deadline = Annotated[float, typer.Option(help="Seconds, queue time included.")]
Explain = Annotated[bool, typer.Option("--explain", help="Show every candidate and its fate.")]
Exhaustive = Annotated[bool, typer.Option("--exhaustive", help="Score the whole shortlist.")]


def turn(
    scope: Scope,
    message: str,
    history: Annotated[list[str] | None, typer.Option(help="An earlier message, oldest first.")] = None,
    tags: Tags = None,
    deadline: Deadline = 30,
    explain: Explain = False,
    exhaustive: Exhaustive = False,
    as_json: AsJson = False,
) -> None:
    """Score a message, and print the facts and skills that it needs."""
    from recallq import Client

    selection = Client().select(
        scope,
        message,
        history=history or [],
        tags=tags or [],
        deadline=deadline,
        explain=explain,
        exhaustive=exhaustive,
    )
    if not as_json:
        for fact in selection.facts:
            print(f"fact  {_number(fact.score, 'pinned')}  {plain(fact.id)}  {plain(fact.text)}")
        for skill in selection.skills:
            print(f"skill {_number(skill.score)}  {plain(skill.id)}  {plain(skill.description)}")
    _conclude(selection, len(selection.facts) + len(selection.skills), as_json)


def search(
    scope: Scope,
    query: str,
    limit: Annotated[int, typer.Option(help="The most passages to return.")] = 10,
    max_tokens: Annotated[int | None, typer.Option(help="The most tokens in all.")] = None,
    rerank: Annotated[bool, typer.Option(help="Rerank, or stop after fusion.")] = True,
    tags: Tags = None,
    deadline: Deadline = 30,
    explain: Explain = False,
    exhaustive: Exhaustive = False,
    as_json: AsJson = False,
) -> None:
    """Print the passages that answer a query."""
    from recallq import Client

    result = Client().search(
        scope,
        query,
        limit=limit,
        max_tokens=max_tokens,
        rerank=rerank,
        tags=tags or [],
        deadline=deadline,
        explain=explain,
        exhaustive=exhaustive,
    )
    for passage in () if as_json else result.passages:
        print(f"{passage.score:.3f}  {plain(passage.document_id)} [{passage.start}:{passage.end}]")
        print(*(f"    {plain(line.expandtabs())}" for line in passage.text.splitlines()), "", sep="\n")
    _conclude(result, len(result.passages), as_json)


def _conclude(result: "Selection | SearchResult", selected: int, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        _print_explanation(result)
        for warning in result.warnings:
            about = f" ({plain(warning.memory_id)})" if warning.memory_id else ""
            print(f"warning: {warning.code}{about}: {warning.message}")
        took = result.timings["total"]
        print(f"{result.status}: {selected} selected, {result.pairs_scored} pairs scored, {took:.0f} ms")
    raise typer.Exit(int(result.status in ("expired", "failed")))


def _print_explanation(result: "Selection | SearchResult") -> None:
    if result.explain:
        print(f"\n{'fate':16}{'kind':8}   dense  lexical   cosine    score relevance threshold  id")
    for one in result.explain:
        ranks = f"{one.dense_rank or '-':>8} {one.lexical_rank or '-':>8}"
        numbers = f"{_number(one.cosine):>9}{_number(one.score):>9}{_number(one.relevance):>10}"
        span = "" if one.start is None else f" [{one.start}:{one.end}]"
        print(f"{one.fate:16}{one.kind:8}{ranks}{numbers}{_number(one.threshold):>10}  {plain(one.id)}{span}")


def _number(value: float | None, otherwise: str = "-") -> str:
    return f"{otherwise:>6}" if value is None else f"{value:6.2f}"
