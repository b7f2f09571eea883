"""What a backend asks of the workers. A field that is malformed or past its limit raises `InvalidInput`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Discriminator, Field, StrictBool, Tag

from recallq import limits
from recallq.fields import Input, Message, Name, Tags
from recallq.history import History


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")  # False would select nothing.
    return value


_NO_BOOL = BeforeValidator(_refuse_bool)
_Excluded = Annotated[
    Annotated[Name, Tag("id")] | Annotated[tuple[Name, Name], Tag("pair")],
    Discriminator(lambda entry: "pair" if isinstance(entry, list | tuple) else "id"),
]


class Request(Input):
    """Work for a worker, which has a final status within `deadline` seconds, queue time included."""

    deadline: Annotated[float, Field(gt=0, le=limits.DEADLINE_SECONDS)] = 30


class _Query(Request):
    also: Annotated[tuple[Name, ...], Field(max_length=limits.ALSO, fail_fast=True)] = ()
    tags: Tags = ()
    explain: StrictBool = False
    exhaustive: StrictBool = False


class Turn(_Query):
    """A user's message, and how to choose facts and skills for it.

    - `history`: the earlier messages, oldest first, as strings or chat messages. What is kept is the user's
      last 16, and of a long one the first and the last 2,000 characters.
    - `also`: further scopes, ranked together with the turn's own.
    - `tags`: only memories with at least one of them are considered.
    - `limit`, `max_tokens`: the most facts, and the most tokens of facts. Pinned ones do not count.
    - `fill`: go on below the threshold until the limit or the tokens are used.
    - `exclude`: what is in the prompt already. An id of the turn's own scope, or a scope and an id.
    - `explain`: report every candidate. `exhaustive`: score the whole shortlist.
    """

    message: Message
    history: History = ()
    limit: Annotated[int, Field(ge=0, le=limits.FACTS), _NO_BOOL] | None = None
    max_tokens: Annotated[int, Field(ge=0), _NO_BOOL] | None = None
    fill: StrictBool = False
    exclude: Annotated[tuple[_Excluded, ...], Field(max_length=limits.EXCLUDED, fail_fast=True)] = ()

    def excluded(self, scope: str) -> frozenset[tuple[str, str]]:
        """`exclude` as pairs of a scope and an id, given the turn's own scope."""
        return frozenset((scope, entry) if isinstance(entry, str) else entry for entry in self.exclude)


class Search(_Query):
    """A query for passages, facts and skills.

    - `kinds`: which of "document", "fact" and "skill" to search. The default is all three.
    - `limit`: the most results of each kind. `max_tokens`: the most tokens of passages, by the embedder.
    - `rerank`: whether the reranker may be used.
    - `unrestricted`: also list sensitive facts and manual skills, as for someone who manages the scope.
    - `also`, `tags`, `explain` and `exhaustive`: as for a turn.
    """

    query: Message
    kinds: Annotated[
        tuple[Literal["document", "fact", "skill"], ...], Field(min_length=1, max_length=3, fail_fast=True)
    ] = ("document", "fact", "skill")
    limit: Annotated[int, Field(ge=1, le=limits.PASSAGES)] = 10
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    rerank: StrictBool = True
    unrestricted: StrictBool = False


class Duplicates(Request):
    """A request for the groups of a scope's facts that say nearly the same."""
