"""A turn as the fitted relevance reads it: one or more requests, and the history behind them."""

from collections.abc import Sequence

import numpy as np

from recallq.outcomes import StoredWarning
from worker.index.vectors import Vectors
from worker.selection.associations import Associations
from worker.selection.judging import Judging
from worker.selection.memory_index import unit
from worker.selection.sentences import is_question, message_parts

_MOST_EMBEDDED_PARTS = 24
_MOST_PARTS = 8
_HISTORY_MESSAGES = 4
_HISTORY_DECAY = 0.6  # the weight of an earlier message, against the one after it
_HISTORY_TOKENS = 64
_SHORT_BYTES = 22  # A request of this length is half short. Bytes serve every script about alike.


class EmbeddedTurn:
    """The whole message, its clauses, and one vector for the history, which is zero if there is none."""

    def __init__(self, message: str, history: Sequence[str], judging: Judging) -> None:
        embedder, formats = judging.selector.embedder, judging.selector.queries
        room = min(embedder.query_room, formats.max_message_tokens or embedder.query_room)
        whole = embedder.tokens.head_and_tail(message, room)
        parts = message_parts(message, _MOST_EMBEDDED_PARTS)
        recent = history[-_HISTORY_MESSAGES:]
        earlier = [embedder.tokens.head_and_tail(text, min(room, _HISTORY_TOKENS)) for text in recent]
        self.texts = [whole, *parts]
        self.vectors, past = np.split(judging.embed([*self.texts, *earlier]), [len(self.texts)])
        self.history = unit(_HISTORY_DECAY ** np.arange(len(past), dtype=np.float32)[::-1] @ past)

        if whole != message:
            count = min(len(parts), _MOST_PARTS)
            text = f"Of a long message, its two ends and {count} likely requests were read."
            judging.warn(StoredWarning(code="message_shortened", message=text))
        if earlier != list(recent):
            text = f"Of a long earlier message, {_HISTORY_TOKENS} tokens from its two ends were read."
            judging.warn(StoredWarning(code="history_shortened", message=text))


class Requests:
    """The whole message and the clauses that may ask for a kind of memory, and where those memories lie."""

    def __init__(self, turn: EmbeddedTurn, bank: Associations) -> None:
        associated, personal, impersonal = bank.look_up(turn.vectors)
        kept = [0, *_best_parts(turn.texts[1:], personal[1:] - 4 * impersonal[1:])]
        self.texts = [turn.texts[at] for at in kept]
        self.vectors, self.associated = turn.vectors[kept], associated[kept]
        self.mapped = bank.mapped(self.vectors)
        self.features = np.column_stack([np.array(kept) > 0, personal[kept], impersonal[kept]])
        self.shortness = np.array([[_SHORT_BYTES / (_SHORT_BYTES + len(t.encode()))] for t in self.texts])
        self.follows_up = bank.follows_up(self.vectors)[:, None]
        self.repetition = (self.vectors @ turn.history)[:, None]
        self.history = turn.history
        if turn.history.any():
            self.history = turn.history - bank.mean_message + 2 * bank.mapped(turn.history)

    @property
    def probes(self) -> Vectors:
        """What the index is searched with: each request, and a rough sum of what else counts."""
        probes: Vectors = self.vectors + self.mapped + self.associated + np.float32(0.4) * self.history
        return probes


def _best_parts(parts: Sequence[str], personal: Vectors) -> list[int]:
    """Positions after the whole message. Half go by the message's layout, and the rest by what they say."""
    by_content = np.argsort(-personal - np.array(list(map(is_question, parts)))).tolist()
    best = dict.fromkeys([*range(min(_MOST_PARTS // 2, len(parts))), *by_content])
    return [at + 1 for at in best][:_MOST_PARTS]
