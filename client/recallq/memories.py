"""The three kinds of memory."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Discriminator, Field, StrictBool, Tag, field_validator, model_validator

from recallq import limits
from recallq.fields import Filled, Input, Metadata, Name, ShortText, Tags, text_up_to, texts_up_to


def id_from_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class _Memory(Input):
    id: Name = ""
    tags: Tags = ()
    metadata: Metadata = Field(default_factory=dict)
    expires_at: AwareDatetime | None = None

    def _default_id(self) -> str:
        raise NotImplementedError

    @field_validator("expires_at", mode="before")
    @classmethod
    def _refuse_duration(cls, value: object) -> object:
        if isinstance(value, int | float) and value < 1e9:
            raise ValueError("must be a moment, not a number of seconds from now")
        return value

    @model_validator(mode="after")
    def _fill_id(self) -> Self:
        if not self.id:
            object.__setattr__(self, "id", self._default_id())
        return self


class Fact(_Memory):
    """A statement to bring up when a turn needs it. Without an id, it gets one from its text."""

    kind: Literal["fact"] = "fact"
    text: Annotated[ShortText, Filled]
    pinned: StrictBool = False
    sensitive: StrictBool = False

    def _default_id(self) -> str:
        return id_from_text(self.text)


class Skill(_Memory):
    """A procedure, chosen by its description and example requests. The id defaults to the name."""

    kind: Literal["skill"] = "skill"
    name: Annotated[Name, Filled]
    description: Annotated[ShortText, Filled]
    examples: Annotated[
        tuple[Annotated[ShortText, Filled], ...],
        Field(max_length=limits.EXAMPLES, fail_fast=True),
        texts_up_to(limits.EXAMPLES_BYTES),
    ] = ()
    body: Annotated[str, text_up_to(limits.BODY_BYTES)] = ""

    def _default_id(self) -> str:
        return self.name


class Document(_Memory):
    """Markdown or plain text, searched by passage. Without an id, it gets one from its title and text."""

    kind: Literal["document"] = "document"
    title: ShortText = ""
    text: Annotated[str, text_up_to(limits.DOCUMENT_BYTES), Filled]

    def _default_id(self) -> str:
        return id_from_text(f"{self.title}\0{self.text}")


def _kind_of(memory: object) -> object:
    return (memory.get("kind") or "fact") if isinstance(memory, dict) else getattr(memory, "kind", None)


Memory = Annotated[
    Annotated[Fact, Tag("fact")] | Annotated[Skill, Tag("skill")] | Annotated[Document, Tag("document")],
    Discriminator(
        _kind_of, custom_error_type="kind", custom_error_message="must be a fact, a skill or a document"
    ),
]
