"""How a memory is spelled in Redis: a letter for its kind, a digest of what gets embedded, and JSON."""

import base64
import hashlib
from typing import Any

from pydantic_core import from_json

from recallq.memories import Document, Fact, Skill

_HEADER = 17


def digest(*texts: str) -> str:
    """Sixteen characters that stand for these texts."""
    hasher = hashlib.sha256()
    for text in texts:
        hasher.update(text.encode() + b"\xff")  # No UTF-8 text holds that byte.
    return base64.b64encode(hasher.digest()[:12]).decode()


def encode(memory: Fact | Skill | Document) -> list[bytes]:
    """The record, followed by the text if this is a document."""
    apart: list[bytes] = []
    match memory:
        case Fact():
            content = [memory.text, *memory.examples]
        case Skill():
            content = [memory.name, memory.description, *memory.examples]
        case Document():
            content, apart = [memory.title, memory.text], [memory.text.encode()]
    left_out = {
        "scope",
        "score",
        "relevance",
        *(["text"] if apart else []),
    }  # A selected memory can be remembered again.
    fields = memory.model_dump_json(exclude_defaults=True, exclude=left_out)
    return [(memory.kind[0] + digest(*content) + fields).encode(), *apart]


def kind_of(record: bytes) -> Any:
    return {b"f": "fact", b"s": "skill", b"d": "document"}[record[:1]]


def fields_of(record: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = from_json(record[_HEADER:])
    return fields


def decode_short(record: bytes, *, body: bool = True) -> Fact | Skill:
    fields = fields_of(record)
    if not body:
        fields.pop("body", None)
    return (Fact if kind_of(record) == "fact" else Skill)(**fields)


def decode(record: bytes, text: bytes | None) -> Fact | Skill | Document:
    return decode_short(record) if text is None else Document(**fields_of(record), text=text.decode())
