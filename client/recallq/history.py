"""A turn's history: from the messages that a backend has to the texts that a profile can read."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from recallq import limits
from recallq.fields import Message, texts_up_to

MESSAGES_READ = 16  # No profile reads further back,
CHARACTERS_READ = 2000  # or further from either end of an earlier message.


class _Foreign(BaseModel):
    """A dict or an SDK's object, which has more fields than are read here."""

    model_config = ConfigDict(from_attributes=True, defer_build=True, hide_input_in_errors=True)


class ContentPart(_Foreign):
    """A part of a chat message. Only text is read; images, files and tool results are left out."""

    type: str = "text"
    text: str | None = None


def _as_parts(content: object) -> object:
    if content is None:
        return ()
    return [{"text": content}] if isinstance(content, str) else content


_Parts = Annotated[
    tuple[ContentPart, ...],
    Field(fail_fast=True),
    BeforeValidator(_as_parts, json_schema_input_type=str | list[ContentPart] | None),
]


class ChatMessage(_Foreign):
    """A message as OpenAI's, Anthropic's and Gemini's APIs spell it. Only the role `user` is read."""

    model_config = ConfigDict(
        json_schema_extra={
            "if": {"properties": {"role": {"const": "user"}, "parts": False}},
            "then": {"required": ["content"]},
        }
    )

    role: Literal["user", "assistant", "model", "system", "developer", "tool", "function"]
    content: _Parts = ()
    parts: _Parts = ()


def _users_text(entry: object) -> str:
    if isinstance(entry, str):
        return entry
    message = ChatMessage.model_validate(entry)
    if message.role != "user":
        return ""
    if message.model_fields_set.isdisjoint({"content", "parts"}):
        raise ValueError("a user's message needs `content`")
    parts = message.content or message.parts
    return "\n".join(part.text for part in parts if part.text and part.type in ("text", "input_text"))


def _both_ends(text: str) -> str:
    if len(text) <= 2 * CHARACTERS_READ + 1:
        return text
    return f"{text[:CHARACTERS_READ]}\n{text[-CHARACTERS_READ:]}"


def _readable(texts: tuple[str, ...]) -> tuple[str, ...]:
    filled = [text for text in texts if text.strip()]
    return tuple(map(_both_ends, filled[-MESSAGES_READ:]))


History = Annotated[
    tuple[Annotated[Message, BeforeValidator(_users_text, json_schema_input_type=str | ChatMessage)], ...],
    Field(max_length=limits.HISTORY, fail_fast=True),
    texts_up_to(limits.HISTORY_BYTES),
    AfterValidator(_readable),
]
