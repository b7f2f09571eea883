"""Looking messages up in the association bank, whose texts and embedding are in `bank`.

No small embedder puts "satay recipe" near "allergic to peanuts". The bank pairs facts and skills with
messages that they bear on, so a message can be turned into the direction of the memories that it is likely to
need.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from worker.index.vectors import Vectors
from worker.selection.memory_index import unit

_SHARPNESS = 22  # of the softmax over the nearest messages
_MEMORY_SHARPNESS = 12
_NEAREST = 32


@dataclass(frozen=True)
class Associations:
    """Of facts, or of skills. A direction is a unit vector from the mean, so that it holds only the topic."""

    mean_message: Vectors
    mean_memory: Vectors
    axes: Vectors  # along which the messages differ most; the next three lie along them
    topics: Vectors  # for each association, the direction of its messages together
    messages: Vectors  # what a message is compared with: each of a skill's messages, or a fact's topic
    impersonal: Vectors
    owners: NDArray[np.intp]  # for each of `messages`, its association
    memories: Vectors  # for each association, the direction of its memory
    to_memories: Vectors  # the least-squares map from a message's direction to its memory's
    personal: Vectors  # a line that gives 1 for the associations' messages, and -1 for impersonal ones
    follow_up: Vectors  # a line that gives 1 for follow-ups, and -1 for both of those

    def mapped(self, messages: Vectors) -> Vectors:
        """Where the memories for each message lie, by the whole bank. It is smooth, and covers new topics."""
        return (messages - self.mean_message) @ self.to_memories

    def look_up(self, messages: Vectors) -> tuple[Vectors, Vectors, Vectors]:
        """For each message: where its memories lie by the nearest associations, how personal it is, and by
        how much it is nearer to impersonal messages than to those associations.
        """
        directions = self._directions(messages)
        cosines = directions @ self.messages.T
        nearest = np.argpartition(cosines, -_NEAREST)[:, -_NEAREST:]
        cosines = np.take_along_axis(cosines, nearest, 1)
        weights = np.exp(_SHARPNESS * cosines)
        memories = np.vecmat(weights / weights.sum(1, keepdims=True), self.memories[self.owners[nearest]])
        lead = _top_mean(directions @ self.impersonal.T) - _top_mean(cosines)
        return memories, _on_line(self.personal, messages), np.maximum(lead, 0)

    def follows_up(self, messages: Vectors) -> Vectors:
        """About 1 for a message that leans on earlier ones, such as "and for two?", and -1 for others."""
        return _on_line(self.follow_up, messages)

    def usual(self, messages: Vectors, memories: Vectors) -> Vectors:
        """How like each message is to those that the bank has for memories such as each of these."""
        weights = np.exp(_MEMORY_SHARPNESS * unit(memories - self.mean_memory) @ self.memories.T)
        cosines: Vectors = self._directions(messages) @ unit(weights @ self.topics).T
        return cosines

    def _directions(self, messages: Vectors) -> Vectors:
        directions: Vectors = np.matvec(self.axes, unit(messages - self.mean_message))
        return directions


def _on_line(line: Vectors, messages: Vectors) -> Vectors:
    heights: Vectors = messages @ line[:-1] + line[-1]
    return heights


def _top_mean(cosines: Vectors) -> Vectors:
    top: Vectors = np.partition(cosines, -3)[:, -3:].mean(1)
    return top
