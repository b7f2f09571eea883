"""The fields of a skill from its SKILL.md, and of a document from a note."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from recallq.errors import InvalidInput
from worker.search.front_matter import split_front_matter
from worker.transfer.imports.front_matter import read_front_matter
from worker.transfer.imports.lists import read_list
from worker.transfer.imports.names import METADATA_PREFIX

_SKILL_FIELDS = {
    **{name: name for name in ("name", "description", "examples", "tags", "metadata", "manual")},
    "disable-model-invocation": "manual",
}
_TITLE = re.compile(r"\s*# +(.{1,200})$", re.MULTILINE)
_BEFORE_HASHTAG = re.compile(r"(?<!\s)\s++(?=#\w)")


def skill_fields(text: str, path: Path) -> dict[str, Any]:
    block, body = split_front_matter(text)
    if not block:
        raise InvalidInput("must start with `name:` and `description:` between two lines of ---")
    fields = {"kind": "skill", "name": path.resolve().parent.name, "body": body.strip(), "manual": False}
    for key, value in read_front_matter(block).items():
        if value := value.strip() if isinstance(value, str) else value:
            field = _SKILL_FIELDS.get(key.lower().replace("_", "-"), METADATA_PREFIX + key)
            fields[field] = _read_tags(value) if field == "tags" else value
    return fields


def document_fields(text: str, path: Path, document_id: str) -> dict[str, Any]:
    block, body = split_front_matter(text)
    front_matter = {}
    with suppress(InvalidInput):  # It is still searched, as part of the text.
        front_matter = {key.lower(): value for key, value in read_front_matter(block).items()}
    heading = _TITLE.match(body)
    return {
        "kind": "document",
        "id": document_id,
        "title": front_matter.get("title") or (heading[1].strip() if heading else path.stem),
        "tags": _read_tags(front_matter.get("tags")) or None,
        "text": text,
    }


def _read_tags(value: object) -> list[str]:
    """Note apps write a tag with or without its `#`, and some put only spaces between them."""
    items = read_list("tags", _BEFORE_HASHTAG.sub(",", value)) if isinstance(value, str) else value
    tags = (
        [item.removeprefix("#") for item in items if isinstance(item, str)] if isinstance(items, list) else []
    )
    return list(filter(None, tags))
