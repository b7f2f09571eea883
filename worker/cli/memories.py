"""Commands that write and delete memories."""

from typing import Annotated, Any

import typer

from worker.cli.console import AsJson, plain, print_json

Scope = Annotated[str, typer.Argument(help="Whose memories.")]


def remember(
    scope: Scope,
    text: Annotated[str, typer.Argument(help="The fact, or with --skill the skill's description.")],
    id: Annotated[str | None, typer.Option(help="Replaces the memory with this id, if there is one.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    pinned: Annotated[bool | None, typer.Option("--pinned", help="Put the fact in every selection.")] = None,
    sensitive: Annotated[
        bool | None, typer.Option(help="Select the fact only on a clearly high score.")
    ] = None,
    expires_at: Annotated[str | None, typer.Option(help="Such as 2030-01-31T12:00Z.")] = None,
    skill: Annotated[str | None, typer.Option(help="Remember a skill of this name.")] = None,
    example: Annotated[list[str] | None, typer.Option(help="A request that needs the skill.")] = None,
    body: Annotated[str | None, typer.Option(help="The skill's instructions.")] = None,
    as_json: AsJson = False,
) -> None:
    """Remember one fact or skill, and print its id."""
    from recallq import Client, Fact, Skill

    options = {"id": id, "tags": tag, "pinned": pinned, "sensitive": sensitive, "expires_at": expires_at}
    options |= {"name": skill, "examples": example, "body": body}
    fields: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    memory = Fact(text=text, **fields) if skill is None else Skill(description=text, **fields)
    Client().remember(scope, [memory])
    print_json({"id": memory.id}) if as_json else print(plain(memory.id))


def forget(scope: Scope, ids: list[str], as_json: AsJson = False) -> None:
    """Delete memories by id."""
    from recallq import Client

    forgotten = Client().forget(scope, ids)
    print_json({"forgotten": forgotten}) if as_json else print(f"Forgot {forgotten:,} of {len(ids):,}.")


def erase(
    scope: Scope,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a scope with all its memories and turns."""
    from recallq import Client

    if not yes:
        typer.confirm(
            f"Erase every memory of {plain(scope)}? (--yes skips this question)", abort=True, err=True
        )
    erased = Client().erase(scope)
    print_json({"erased": erased}) if as_json else print(f"Erased {erased:,} memories.")
