"""How a memory is spelled in Redis. lua/records.lua describes a record's header."""

import base64
import hashlib
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple, cast

from pydantic_core import from_json

from recallq.memories import Document, Fact, Kind, Memory, Skill

HEADER = 52
CLASSES: dict[str, type[Memory]] = {"fact": Fact, "skill": Skill, "document": Document}

_KINDS: dict[bytes, Kind] = {b"f": "fact", b"s": "skill", b"d": "document"}
_APART = {"skill": "body", "document": "text"}
_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Encoded(NamedTuple):
    record: bytes  # Redis completes its header
    apart: bytes  # a skill's body, or a document's text


def digest(*texts: str) -> str:
    """Sixteen characters that stand for these texts."""
    hasher = hashlib.sha256()
    for text in texts:
        hasher.update(text.encode() + b"\xff")  # No UTF-8 text holds that byte.
    return base64.b64encode(hasher.digest()[:12]).decode()


def embedded_texts(memory: Memory) -> list[str]:
    """All that a memory's vectors depend on."""
    match memory:
        case Fact():
            return [memory.text, *memory.examples]
        case Skill():
            return [memory.name, memory.description, *memory.examples]
        case Document():
            return [memory.title, memory.text]


def moment(microseconds: int) -> datetime:
    return _1970 + microseconds * _MICROSECOND


def header(content: bytes, created_at: datetime, *, retired: bool = False) -> bytes:
    """`content` is the kind's letter and the digest."""
    # The offset keeps every year from 1 to 9999 positive, so that the digits sort as the times do.
    return b"%b%b%018d" % (content, b"r" if retired else b"-", (created_at - _1970) // _MICROSECOND + 10**17)


def encode(memory: Memory) -> Encoded:
    assert memory.created_at
    apart = _APART.get(memory.kind, "")
    content = (memory.kind[0] + digest(*embedded_texts(memory))).encode()
    start = header(content, memory.created_at, retired=isinstance(memory, Fact) and bool(memory.replaced_by))
    fields = memory.model_dump_json(exclude_defaults=True, exclude={apart})
    return Encoded(start + fields.encode(), getattr(memory, apart, "").encode())


def kind_of(record: bytes) -> Kind:
    return _KINDS[record[:1]]


def fields_of(record: bytes) -> dict[str, Any]:
    """The fields as JSON has them, with a skill's body if that was fetched."""
    encoded, _, body = record[HEADER:].partition(b"\n")
    fields: dict[str, Any] = from_json(encoded)
    if body:
        fields["body"] = body.decode()
    return fields


@cache
def defaults_of(kind: str) -> dict[str, Any]:
    """Every field of that kind with its default, which is empty for a text that has none."""
    fields = CLASSES[kind].model_fields
    return {
        name: "" if field.is_required() else field.get_default(call_default_factory=True)
        for name, field in fields.items()
    }


def decode_short(record: bytes) -> Fact | Skill:
    return cast(Fact | Skill, decode(record))


def decode(record: bytes, text: bytes | None = None) -> Memory:
    """The memory, without checking again what was checked when it was written."""
    kind, fields = kind_of(record), fields_of(record)
    for name in fields.keys() & {"tags", "examples"}:
        fields[name] = tuple(fields[name])
    for name in fields.keys() & {"created_at", "updated_at", "expires_at"}:
        fields[name] = datetime.fromisoformat(fields[name])
    if text is not None:
        fields["text"] = text.decode()
    return CLASSES[kind].model_construct(set(fields), **defaults_of(kind) | {"metadata": {}} | fields)
