"""Field types and the record base: where input is checked, once."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    JsonValue,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticSerializationError, to_json

from recallq import limits
from recallq.errors import InvalidInput, RecallqError

_SURROGATE = re.compile("[\ud800-\udfff]")
_CAUSES = {"tuple_type": "must be a list", "extra_forbidden": "is not one of the fields or options here"}
_MOST_FIELDS = 32


def describe(errors: Any) -> str:
    """Name the field and the cause of pydantic's first few errors, without quoting the input."""
    causes = []
    for error in errors[:5]:
        field = ".".join(map(str, error["loc"]))
        cause = _CAUSES.get(error["type"]) or error["msg"].removeprefix("Value error, ")
        causes.append(f"{field}: {cause}" if field else cause)
    return "; ".join(causes)


@contextmanager
def checking(error: type[RecallqError] = InvalidInput, prefix: str = "") -> Iterator[None]:
    """Turn a pydantic failure in the block into one of our errors."""
    try:
        yield
    except ValidationError as failure:
        raise error(prefix + describe(failure.errors())) from None


class Record(BaseModel):
    """A frozen value. An unknown field is an error, so a typo cannot drop `sensitive`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class Input(Record):
    """A record that users build, and that therefore fails with `InvalidInput`."""

    def __init__(self, /, **fields: Any) -> None:
        with checking():
            super().__init__(**fields)

    @model_validator(mode="before")
    @classmethod
    def _take_none_for_default(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        require_at_most(len(fields), _MOST_FIELDS, "fields")  # Each unknown one would cost an error.
        unset = [name for name, value in fields.items() if value is None and cls._has_default(name)]
        return {name: value for name, value in fields.items() if name not in unset} if unset else fields

    @classmethod
    def _has_default(cls, name: str) -> bool:
        return name in cls.model_fields and not cls.model_fields[name].is_required()


def require_at_most(size: int, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        raise ValueError(f"{size:,} {unit} is over the limit of {limit:,}")


def text_up_to(limit: int) -> BeforeValidator:
    """Bound a text, and replace half of a surrogate pair, which UTF-8 cannot hold, with U+FFFD."""

    def check(value: object) -> object:
        if not isinstance(value, str):
            raise ValueError("must be a string")
        require_at_most(len(value), limit)
        if not value.isascii():
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            require_at_most(len(value.encode()), limit)
        return value

    return BeforeValidator(check)


def texts_up_to(limit: int) -> AfterValidator:
    def check(texts: tuple[str, ...]) -> tuple[str, ...]:
        require_at_most(sum(len(text.encode()) for text in texts), limit)
        return texts

    return AfterValidator(check)


def _check_name(value: object) -> object:
    # Repairing a name would let two names collide.
    if isinstance(value, str) and _SURROGATE.search(value, 0, limits.NAME_BYTES):
        raise ValueError("holds half of a surrogate pair, which is not text")
    return value


def composed(text: str) -> str:
    """The text in NFC, so that "é" is the same whether it came as one character or as two."""
    return unicodedata.normalize("NFC", text)


def _check_tag(tag: str) -> str:
    require_at_most(len(composed(tag).encode()), limits.NAME_BYTES)  # A few characters grow in NFC.
    return tag


def distinct_tags(tags: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(composed, tags)))


class _Filled(AfterValidator):
    @staticmethod
    def check(value: str) -> str:
        if not value or value.isspace():
            raise ValueError("is blank")
        return value

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(schema) | {"pattern": "[^\\s\x1c-\x1f\x85]"}  # Python counts these as space too.


def _bound_metadata(value: object) -> object:
    """Before pydantic walks it. What nests too deeply could be stored, but not read back."""
    level, size = [value], 0
    for _ in range(limits.METADATA_DEPTH + 1):
        nested = [
            one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)
        ]
        if not nested:
            return value
        require_at_most(size := size + sum(map(len, nested)), limits.METADATA_BYTES, "values")
        level = [item for items in nested for item in items]
    raise ValueError(f"nests deeper than the limit of {limits.METADATA_DEPTH}")


def _check_metadata(value: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        require_at_most(len(to_json(value)), limits.METADATA_BYTES)
    except PydanticSerializationError:
        raise ValueError("cannot be written as JSON") from None
    return value


Filled = _Filled(_Filled.check)
Name = Annotated[str, Field(min_length=1), text_up_to(limits.NAME_BYTES), BeforeValidator(_check_name)]
ShortText = Annotated[str, text_up_to(limits.FACT_BYTES)]
Message = Annotated[str, text_up_to(limits.MESSAGE_BYTES)]
_Tag = Annotated[Name, AfterValidator(_check_tag)]
Tags = Annotated[
    tuple[_Tag, ...], Field(max_length=limits.TAGS, fail_fast=True), AfterValidator(distinct_tags)
]
Metadata = Annotated[dict[str, JsonValue], BeforeValidator(_bound_metadata), AfterValidator(_check_metadata)]
