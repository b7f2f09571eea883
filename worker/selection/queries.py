"""How a turn becomes the texts that the embedder and the reranker read."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from recallq.fields import Record
from recallq.history import CHARACTERS_READ
from recallq.outcomes import StoredWarning
from recallq.requests import Turn
from worker.models.embedder import Embedder
from worker.models.tokens import Tokens


class QueryFormat(Record):
    """With history, a query is the header, a line for each earlier message, the separator and the message."""

    history: Annotated[int, Field(ge=0, le=16)] = 0
    below_words: Annotated[int, Field(ge=1)] | None = None
    header: str = ""
    bullet: str = ""
    separator: str = "\n"

    def earlier(self, turn: Turn) -> list[str]:
        """The earlier messages that this turn's query uses, oldest first."""
        if self.below_words and len(turn.message.split(maxsplit=self.below_words)) >= self.below_words:
            return []
        return list(turn.history[-self.history :]) if self.history else []

    def render(self, earlier: Sequence[str], message: str) -> str:
        if not earlier:
            return message
        return self.header + "\n".join(self.bullet + text for text in earlier) + self.separator + message


class QueryFormats(Record):
    """The profile's `[queries]` table. A fitted relevance uses only `max_message_tokens`."""

    max_message_tokens: Annotated[int, Field(ge=8)] | None = None
    history_characters: Annotated[int, Field(ge=1, le=CHARACTERS_READ)] = 400
    facts: QueryFormat = QueryFormat()
    skills: QueryFormat = QueryFormat()


class Query(NamedTuple):
    embedded: str
    scored: str
    warnings: tuple[StoredWarning, ...]


def build_query(
    turn: Turn, form: QueryFormat, formats: QueryFormats, embedder: Embedder, reranker_tokens: Tokens
) -> Query:
    """The two models have different limits, so each gets its own text."""
    warnings = []
    whole = form.earlier(turn)
    earlier = [message[: formats.history_characters] for message in whole]
    if earlier != whole:
        cut = f"An earlier message was cut to its first {formats.history_characters} characters."
        warnings.append(StoredWarning(code="history_shortened", message=cut))

    message = turn.message
    if formats.max_message_tokens:
        message = reranker_tokens.head_and_tail(message, formats.max_message_tokens)
    if message != turn.message:
        cut = f"The reranker read the message's head and tail, {formats.max_message_tokens} tokens in all."
        warnings.append(StoredWarning(code="message_shortened", message=cut))
    scored = form.render(earlier, message)

    room = embedder.query_room
    message = embedder.tokens.head_and_tail(turn.message, room)
    if message != turn.message:
        cut = f"The embedder read the message's head and tail, {room} tokens in all."
        warnings.append(StoredWarning(code="message_shortened", message=cut))
    while earlier and embedder.tokens.count(form.render(earlier, message)) > room:
        earlier = earlier[1:]
    if len(earlier) < len(whole):
        cut = f"The embedder had room for {len(earlier)} of {len(whole)} earlier messages."
        warnings.append(StoredWarning(code="history_shortened", message=cut))
    return Query(form.render(earlier, message), scored, tuple(warnings))
