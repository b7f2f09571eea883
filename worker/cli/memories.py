"""Commands that write, list and delete memories."""

import json
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from recallq.errors import InvalidInput
from worker.cli.console import AsJson, plain, print_json, table
from worker.cli.scopes import Scope, report_empty

if TYPE_CHECKING:
    from recallq import Memory

Examples = Annotated[
    list[str] | None, typer.Option("--example", help="A message that should bring it up. May be repeated.")
]
NewTags = Annotated[list[str] | None, typer.Option("--tag", help="May be repeated.")]
Pinned = Annotated[bool | None, typer.Option(help="Put the fact in every selection.")]
Sensitive = Annotated[bool | None, typer.Option(help="Select the fact only on a clearly high score.")]
Manual = Annotated[bool | None, typer.Option(help="Select the skill only when the message names it.")]
Body = Annotated[str | None, typer.Option(help="The skill's instructions.")]
Metadata = Annotated[str | None, typer.Option(help="A JSON object.")]
CreatedAt = Annotated[str | None, typer.Option(help="When it was learnt, such as 2024-05-01T09:00Z.")]
ExpiresAt = Annotated[str | None, typer.Option(help="When to forget it, such as 2030-01-31T12:00Z.")]
Kind = Annotated[Literal["fact", "skill", "document"] | None, typer.Option(help="Only this kind.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="Only memories with any of these.")]

_SHOWN_CHARACTERS = 200


def remember(
    scope: Scope,
    text: Annotated[str, typer.Argument(help="The fact, or with --skill the skill's description.")],
    id: Annotated[str | None, typer.Option(help="Overwrites the memory with this id, if any.")] = None,
    examples: Examples = None,
    replaces: Annotated[
        list[str] | None, typer.Option(help="The id of a fact to retire. May be repeated.")
    ] = None,
    tags: NewTags = None,
    pinned: Pinned = None,
    sensitive: Sensitive = None,
    metadata: Metadata = None,
    created_at: CreatedAt = None,
    expires_at: ExpiresAt = None,
    skill: Annotated[str | None, typer.Option(help="Remember a skill of this name.")] = None,
    body: Body = None,
    manual: Manual = None,
    as_json: AsJson = False,
) -> None:
    """Remember one fact or skill, and print its id."""
    from recallq import Client, Fact, Skill

    fields = _given(
        id=id,
        examples=examples,
        replaces=replaces,
        tags=tags,
        pinned=pinned,
        sensitive=sensitive,
        metadata=_parsed(metadata),
        created_at=created_at,
        expires_at=expires_at,
        body=body,
        manual=manual,
    )
    memory = Fact(text=text, **fields) if skill is None else Skill(name=skill, description=text, **fields)
    [id] = Client().remember(scope, [memory])
    print_json({"id": id}) if as_json else print(plain(id))


def update(
    scope: Scope,
    id: str,
    text: Annotated[str | None, typer.Option(help="A fact's or a document's text.")] = None,
    description: Annotated[str | None, typer.Option(help="A skill's description.")] = None,
    title: Annotated[str | None, typer.Option(help="A document's title.")] = None,
    examples: Examples = None,
    replaced_by: Annotated[str | None, typer.Option(help="Retire the fact in favour of this id.")] = None,
    tags: NewTags = None,
    pinned: Pinned = None,
    sensitive: Sensitive = None,
    metadata: Metadata = None,
    created_at: CreatedAt = None,
    expires_at: ExpiresAt = None,
    body: Body = None,
    manual: Manual = None,
    clear: Annotated[
        list[str] | None, typer.Option(help="A field to empty, such as tags; replaced-by restores a fact.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change some fields of a memory, and keep the others. A list that is given replaces the whole list."""
    from recallq import Client

    changes = _given(
        text=text,
        description=description,
        title=title,
        examples=examples,
        replaced_by=replaced_by,
        tags=tags,
        pinned=pinned,
        sensitive=sensitive,
        metadata=_parsed(metadata),
        created_at=created_at,
        expires_at=expires_at,
        body=body,
        manual=manual,
    )
    for field in {field.replace("-", "_") for field in clear or ()}:
        if field in (*changes, "scope", "id"):
            raise InvalidInput(f"--clear {field}: that field is also given a value")
        changes[field] = None
    if not changes:
        raise InvalidInput("say what to change, such as --text or --pinned; see `recallq update --help`")
    memory = Client().update(scope, id, **changes)
    print_json(memory) if as_json else print(table([_row(memory)]))


def list_(
    scope: Annotated[str | None, typer.Argument(help="Whose memories. Without it, list the scopes.")] = None,
    kind: Kind = None,
    tags: Tags = None,
    newest_first: Annotated[bool, typer.Option("--newest-first", help="Start with the latest.")] = False,
    limit: Annotated[int | None, typer.Option(min=0, help="Stop after this many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a scope's memories, or the scopes."""
    from recallq import Client

    client = Client()
    if scope is None:
        if kind or tags or newest_first:
            raise InvalidInput("--kind, --tag and --newest-first need a scope")
        scopes = list(islice(client.scopes(), limit))
        print_json(scopes) if as_json else print("\n".join(map(plain, scopes)) or "There are no scopes yet.")
        return
    report_empty(client, [scope], fail=not as_json)
    memories = islice(client.memories(scope, kind=kind, tags=tags or (), newest_first=newest_first), limit)
    if as_json:
        print_json(list(memories))
        return
    printed = False
    while rows := [
        _row(memory) for memory in islice(memories, 500)
    ]:  # A large scope starts to print at once.
        print(table(rows))
        printed = True
    if not printed:
        print("No memory matches.")


def count(scope: Scope, kind: Kind = None, tags: Tags = None, as_json: AsJson = False) -> None:
    """Count a scope's memories."""
    from recallq import Client

    client = Client()
    report_empty(client, [scope], fail=False)
    number = client.count(scope, kind=kind, tags=tags or ())
    print_json({"count": number}) if as_json else print(number)


def duplicates(
    scope: Scope,
    deadline: Annotated[float, typer.Option(help="Seconds, queue time included.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Show groups of facts that say nearly the same. Nothing is changed."""
    from recallq import Client

    client = Client()
    report_empty(client, [scope], fail=not as_json)
    groups = client.duplicates(scope, deadline=deadline)
    if as_json:
        print_json({"groups": groups})
    else:
        print("\n\n".join(table(map(_row, group)) for group in groups) or "No facts say nearly the same.")


def forget(scope: Scope, ids: list[str], as_json: AsJson = False) -> None:
    """Delete memories by id."""
    from recallq import Client

    client = Client()
    if not (forgotten := client.forget(scope, ids)):
        report_empty(client, [scope], fail=False)
    print_json({"forgotten": forgotten}) if as_json else print(f"Forgot {forgotten:,} of {len(ids):,}.")


def erase(
    scope: Scope,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a scope with all its memories and turns."""
    from recallq import Client

    client = Client()
    report_empty(client, [scope], fail=False)
    if not yes:
        typer.confirm(
            f"Erase every memory of {plain(scope)}? (--yes skips this question)", abort=True, err=True
        )
    erased = client.erase(scope)
    print_json({"erased": erased}) if as_json else print(f"Erased {erased:,} memories.")


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _parsed(metadata: str | None) -> object:
    try:
        return None if metadata is None else json.loads(metadata)
    except (ValueError, RecursionError):
        raise InvalidInput("""--metadata: must be a JSON object, such as '{"source": "chat"}'""") from None


def _row(memory: "Memory") -> tuple[object, ...]:
    marks = [flag for flag in ("pinned", "sensitive", "manual") if getattr(memory, flag, False)]
    if memory.kind == "fact" and memory.replaced_by:
        marks.append(f"replaced by {memory.replaced_by}")
    marks += [f"#{tag}" for tag in memory.tags]
    if memory.kind == "document":
        text = memory.title or memory.text[:_SHOWN_CHARACTERS]
    else:
        text = memory.description if memory.kind == "skill" else memory.text
    date = memory.created_at.date() if memory.created_at else ""
    return date, memory.kind, memory.id, f"{text} ({', '.join(marks)})" if marks else text
