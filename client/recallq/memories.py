"""The three kinds of memory."""

import hashlib
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Discriminator, Field, StrictBool, Tag, field_validator, model_validator

from recallq import limits
from recallq.fields import Filled, Input, Metadata, Name, ShortText, Tags, composed, text_up_to, texts_up_to

Kind = Literal["fact", "skill", "document"]

_Examples = tuple[Annotated[ShortText, Filled], ...]
_TIMES: dict[str, Any] = {"created_at": None, "updated_at": None}


def id_from_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class _Memory(Input):
    """`==` leaves out `created_at` and `updated_at`, so a memory equals the copy that comes back."""

    id: Name = ""
    tags: Tags = ()
    metadata: Metadata = Field(default_factory=dict)
    expires_at: AwareDatetime | None = None
    created_at: AwareDatetime | None = None
    updated_at: AwareDatetime | None = None

    def default_id(self) -> str:
        """The id that this memory gets if it is given none."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) | _TIMES == vars(other) | _TIMES

    @field_validator("expires_at", "created_at", "updated_at", mode="before")
    @classmethod
    def _refuse_duration(cls, value: object) -> object:
        if isinstance(value, int | float) and value < 1e9:
            raise ValueError("must be a moment, not a number of seconds from now")
        return value

    @model_validator(mode="after")
    def _fill_id(self) -> Self:
        if not self.id:
            object.__setattr__(self, "id", self.default_id())
        return self


class Fact(_Memory):
    """A statement to bring up when a turn needs it. Without an id, it gets one from its text.

    `examples` are messages that should bring it up. A `pinned` fact is in every selection, and a `sensitive`
    one needs a higher score. Writing a fact retires those whose ids it `replaces`: they are kept with
    `replaced_by`, and never selected. Only they record it, so `replaces` is empty in a fact that is read.

    `created_at` decides which of two facts is newer, and defaults to the first write. The store sets
    `updated_at`, unless it is given for an id that is new, as in an import.
    """

    kind: Literal["fact"] = "fact"
    text: Annotated[ShortText, Filled]
    examples: Annotated[
        _Examples,
        Field(max_length=limits.FACT_EXAMPLES, fail_fast=True),
        texts_up_to(limits.FACT_EXAMPLES_BYTES),
    ] = ()
    pinned: StrictBool = False
    sensitive: StrictBool = False
    replaces: Annotated[tuple[Name, ...], Field(max_length=limits.REPLACES, fail_fast=True)] = ()
    replaced_by: Name | None = None

    def default_id(self) -> str:
        return id_from_text(composed(self.text))

    @model_validator(mode="after")
    def _refuse_replacing_itself(self) -> Self:
        if self.id in self.replaces or self.id == self.replaced_by:
            field = "replaces" if self.id in self.replaces else "replaced_by"
            raise ValueError(f"{field}: a fact cannot replace itself; to edit it, write it under the same id")
        return self


class Skill(_Memory):
    """A procedure, chosen by its description and example requests. The id defaults to the name.

    The `body` is returned, and never scored. A `manual` skill is selected only when the message names it.
    """

    kind: Literal["skill"] = "skill"
    name: Annotated[Name, Filled]
    description: Annotated[ShortText, Filled]
    examples: Annotated[
        _Examples, Field(max_length=limits.EXAMPLES, fail_fast=True), texts_up_to(limits.EXAMPLES_BYTES)
    ] = ()
    body: Annotated[str, text_up_to(limits.BODY_BYTES)] = ""
    manual: StrictBool = False

    def default_id(self) -> str:
        return self.name


class Document(_Memory):
    """Markdown or plain text, searched by passage. Without an id, it gets one from its title and text."""

    kind: Literal["document"] = "document"
    title: ShortText = ""
    text: Annotated[str, text_up_to(limits.DOCUMENT_BYTES), Filled]

    def default_id(self) -> str:
        return id_from_text(composed(f"{self.title}\0{self.text}"))


def _kind_of(memory: object) -> object:
    return (memory.get("kind") or "fact") if isinstance(memory, dict) else getattr(memory, "kind", None)


Memory = Annotated[
    Annotated[Fact, Tag("fact")] | Annotated[Skill, Tag("skill")] | Annotated[Document, Tag("document")],
    Discriminator(
        _kind_of, custom_error_type="kind", custom_error_message="must be a fact, a skill or a document"
    ),
]
