"""Writes docs/cli.md and docs/settings.md from the code: `python -m tests.support.reference`."""

from pathlib import Path
from typing import get_args

from typer.main import get_command

from recallq.settings import Settings
from worker.cli import app

DOCS = Path(__file__).parents[2] / "docs"

UNSET = {
    "redis_url": "the socket of `recallq up`",
    "broker_url": "the same Redis",
    "data_dir": "the user's data folder",
    "profile": "what Redis records, else `stem`",
    "lanes": "one for each usable core",
    "api_token": "none",
}


def settings_page():
    rows = [
        f"| `RECALLQ_{name.upper()}` | {UNSET.get(name) or f'`{field.default}`'} | {field.description} |"
        for name, field in Settings.model_fields.items()
    ]
    return "\n".join(
        [
            "# Settings\n",
            "Settings are environment variables, and an empty one counts as unset. The two bounds on",
            "waiting are read by the client. [Deployment](deployment.md) shows how to write a Redis URL.\n",
            "| Variable | Default | Meaning |",
            "|---|---|---|",
            *rows,
            "",
        ]
    )


def command_sections(command, words):
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_sections(subcommand, [*words, name])
    if hasattr(command, "commands"):
        return
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    usage = " ".join([*words, *(one.name.upper() + "..." * (one.nargs < 0) for one in arguments)])
    yield f"## `{usage}`\n\n{command.help}\n"
    rows = []
    for one in command.params:
        label = one.name.upper() if one in arguments else ", ".join(one.opts + one.secondary_opts)
        literals = [value for value in get_args(one.type_descriptor.annotation) if isinstance(value, str)]
        choices = f"One of {', '.join(literals)}." if literals else ""
        default = f"Default: {'on' if one.default is True else one.default}." if one.default else ""
        if meaning := " ".join(filter(None, [one.help, choices, default])):
            rows.append(f"- `{label}`: {meaning}")
    yield from ["\n".join([*rows, ""])] * bool(rows)


def cli_page():
    introduction = "# Commands\n\nA command that fails prints the cause and exits with status 1.\n"
    return "\n".join([introduction, *command_sections(get_command(app), ["recallq"])])


PAGES = {"cli.md": cli_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page())
