"""Agent Skills: a SKILL.md with YAML front matter."""

import re
from pathlib import Path
from typing import Any

import yaml

from recallq import limits
from recallq.errors import InvalidInput
from worker.transfer.imports.names import METADATA_PREFIX

_FRONT_MATTER = re.compile(r"\s*---[ \t]*(\n.*?)\n---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_LONGEST_FRONT_MATTER = 256 * limits.KIB
_FIELDS = ("name", "description", "examples", "tags", "metadata")


def split_front_matter(text: str) -> tuple[str, str]:
    match = _FRONT_MATTER.match(text, 0, _LONGEST_FRONT_MATTER)
    return (match[1], text[match.end() :]) if match else ("", text)


def parse(text: str, path: Path) -> dict[str, Any]:
    front_matter, body = split_front_matter(text)
    fields = {"kind": "skill", "name": path.resolve().parent.name, "body": body.strip()}
    for name, value in _load(front_matter).items():
        if value := value.strip() if isinstance(value, str) else value:
            fields[name.lower() if name.lower() in _FIELDS else METADATA_PREFIX + name] = value
    return fields


def _load(front_matter: str) -> dict[str, Any]:
    try:
        # A few aliases can stand for gigabytes.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(front_matter)):
            raise InvalidInput("its front matter uses a YAML alias; write the value out")
        # The base loader builds only strings, so a skill may be named `2048` or `no`.
        fields = yaml.load(front_matter, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InvalidInput(
            f"its front matter is not valid YAML{where}; put quotes around a value that holds a colon"
        ) from None
    if not isinstance(fields, dict):
        raise InvalidInput("must start with `name:` and `description:` between two lines of ---")
    return fields
