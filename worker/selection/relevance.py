"""The fitted relevance: the probability that a turn needs a memory. It sees numbers only.

A turn is read as one or more requests: the whole message, and each of its clauses. For a request and a
candidate, the **match** is a weighted sum of the features in `Match`. A softmax over the shortlist turns it
into the candidate's **share**. The log-odds are a weighted sum of the features in `Odds`, and a candidate's
relevance is that of its best request.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recallq.fields import Record

Numbers = NDArray[np.float64]

# Unrelated memories that every shortlist is taken to hold too. Without them, the only fact of a new user
# would get the whole share of any message.
_UNRELATED = 8
_DIRECT_COSINES = (
    0.45,
    0.7,
)  # A request's directness goes from 0 to 1 as its best `best_text` crosses these.


class _Weights(Record):
    @property
    def array(self) -> Numbers:
        return np.array(list(vars(self).values()))

    def with_values(self, values: Numbers) -> Self:
        return self.model_copy(update=dict(zip(vars(self), values.round(3).tolist(), strict=True)))


class Match(_Weights):
    """The weight of each feature of a request and a candidate. The defaults are where a new fit starts."""

    cosine: float = 10
    best_text: float = 0  # the cosine to a fact's text alone, or to a skill's nearest text
    has_examples: float = 0
    mapped: float = 0  # the cosine to the request's memories by the bank's map
    associated: float = 0  # the same, by the nearest associations
    usual: float = 0  # of a skill: the request's cosine to the bank's messages for skills like it
    history: float = 3
    history_if_short: float = 0  # times how short the request is
    history_if_follow_up: float = 0  # times `Associations.follows_up`
    history_if_repeated: float = 0  # times the request's cosine to the history
    lexical: float = 2  # BM25, as a share of the best candidate's
    logit: float = 0.2  # see `ClosePairs.feature`


class Odds(_Weights):
    """The weight of each feature in the log-odds."""

    constant: float = 0
    share: float = 1  # its logarithm
    rank: float = 0  # the logarithm of the candidate's place by match
    behind: float = 0  # its match less the best one
    best: float = 0  # 1 if it is the best
    match: float = 0
    direct: float = 0  # the request's directness
    size: float = 0  # the logarithm of the shortlist's length
    few: float = 0  # from 1 for an empty shortlist down to 0 for one of eight
    examples: float = 0  # the share of the candidates that have any
    clause: float = -1  # 1 unless the request is the whole message
    personal: float = 0  # of an indirect request; see `Associations.look_up`
    impersonal: float = 0  # likewise, or of the whole message if that is more


class Relevance(Record):
    """A direct request names what it needs: "Where does my sister live?", but not "Find us dinner".

    A match blends the two sets of weights by the request's directness.
    """

    indirect: Match = Match()
    direct: Match = Match()
    unrelated: float = 2  # the match of a memory that a turn does not need
    odds: Odds = Odds()


class Features(NamedTuple):
    """A shortlist's features, in the order of the weights' fields."""

    match: Numbers  # by request, candidate and feature of `Match`
    requests: Numbers  # by request: whether it is a clause, how personal it is, and how impersonal
    copies: Numbers  # by candidate: how many say nearly the same, itself included
    parts: Numbers  # by candidate: of how many parts it was the best, which is 1 unless it is a long fact

    def of(self, feature: str) -> Numbers:
        """One feature of `Match`, by request and candidate."""
        return self.match[..., list(Match.model_fields).index(feature)]

    @property
    def directness(self) -> Numbers:
        """By request, as a column."""
        best: Numbers = self.of("best_text").max(1, keepdims=True)
        return np.interp(best, _DIRECT_COSINES, (0, 1))

    def matches(self, weights: Relevance) -> Numbers:
        """By request and candidate. A long fact has had many tries at matching, and takes much room."""
        indirect, direct = self.match @ weights.indirect.array, self.match @ weights.direct.array
        blended: Numbers = indirect + self.directness * (direct - indirect)
        return blended - np.log(self.parts)

    def odds(self, weights: Relevance) -> Numbers:
        """By request, candidate and feature of `Odds`."""
        match, size = self.matches(weights), self.match.shape[1]
        total = np.logaddexp(
            np.logaddexp.reduce(match - np.log(self.copies), 1, keepdims=True),
            math.log(_UNRELATED) + weights.unrelated,
        )
        unrelated_ahead = _UNRELATED * (1 + np.tanh(weights.unrelated - match)) / 2
        rank = np.log1p((-match).argsort(1).argsort(1) + unrelated_ahead)
        behind = match - match.max(1, keepdims=True)
        direct, (clause, personal, impersonal) = self.directness, self.requests.T[..., None]
        columns: list[ArrayLike] = [1, match - total, rank, behind, behind == 0, match, direct]
        columns += [
            math.log(size + _UNRELATED),
            max(0, 1 - size / _UNRELATED),
            self.of("has_examples").mean(),
            clause,
        ]
        columns += [(1 - direct) * personal, (1 - direct) * np.maximum(impersonal, impersonal[0])]
        return stacked(columns, match.shape)

    def log_odds(self, weights: Relevance) -> Numbers:
        """Of each candidate. Short facts are weighed among themselves, so long ones never crowd them out."""
        best: Numbers = (self.odds(weights) @ weights.odds.array).max(0)
        short = np.flatnonzero(self.parts == 1)
        if 0 < len(short) < len(best):
            best[short] = self.only(short).log_odds(weights)
        return best

    def only(self, candidates: NDArray[np.intp]) -> "Features":
        return Features(
            self.match[:, candidates], self.requests, self.copies[candidates], self.parts[candidates]
        )


def stacked(columns: Sequence[ArrayLike], shape: tuple[int, ...]) -> Numbers:
    """Features side by side, each spread over the requests and the candidates."""
    features = np.empty((*shape, len(columns)))
    for n, column in enumerate(columns):
        features[..., n] = column
    return features


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
