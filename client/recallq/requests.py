"""What a backend asks of the workers."""

from typing import Annotated

from pydantic import Field, StrictBool

from recallq import limits
from recallq.fields import Input, Message, Tags, texts_up_to


class _Request(Input):
    deadline: Annotated[float, Field(gt=0, le=limits.DEADLINE_SECONDS)] = 30
    tags: Tags = ()
    explain: StrictBool = False
    exhaustive: StrictBool = False


class Turn(_Request):
    """A user's message with their earlier messages, oldest first."""

    message: Message
    history: Annotated[
        tuple[Message, ...],
        Field(max_length=limits.HISTORY, fail_fast=True),
        texts_up_to(limits.HISTORY_BYTES),
    ] = ()


class Search(_Request):
    """A query for passages. `max_tokens` bounds their total size, in the embedder's tokens."""

    query: Message
    limit: Annotated[int, Field(ge=1, le=limits.PASSAGES)] = 10
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    rerank: StrictBool = True
