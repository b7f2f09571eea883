"""What a backend asks of the workers."""

from typing import Annotated

from pydantic import Field, field_validator

from recallq import limits
from recallq.fields import Input, Message, Tags, require_at_most


class _Request(Input):
    deadline: Annotated[float, Field(gt=0, le=limits.DEADLINE_SECONDS)] = 30
    tags: Tags = ()
    explain: bool = False
    exhaustive: bool = False


class Turn(_Request):
    """A user's message with their earlier messages, oldest first."""

    message: Message
    history: Annotated[tuple[Message, ...], Field(max_length=limits.HISTORY)] = ()

    @field_validator("history")
    @classmethod
    def _bound_history(cls, history: tuple[str, ...]) -> tuple[str, ...]:
        require_at_most(sum(len(message.encode()) for message in history), limits.HISTORY_BYTES)
        return history


class Search(_Request):
    """A query for passages. `max_tokens` bounds their total size, in the embedder's tokens."""

    query: Message
    limit: Annotated[int, Field(ge=1, le=limits.PASSAGES)] = 10
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    rerank: bool = True
