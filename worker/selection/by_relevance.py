"""Judging a turn's candidates by the fitted relevance: read its requests, shortlist, measure, weigh."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from worker.index.vectors import Hit, Vectors
from worker.selection.bank import bank_for
from worker.selection.close_pairs import ClosePairs
from worker.selection.judging import Judging
from worker.selection.memory_index import Entry
from worker.selection.people import mentions, without_words
from worker.selection.related import near_copies
from worker.selection.relevance import Features, stacked
from worker.selection.requests import EmbeddedTurn, Requests
from worker.selection.rule import Kind, Rule
from worker.selection.shortlist import Candidate, merged, text_vectors_of, top, vectors_of

_MOST_BY_EXAMPLES = 0.45  # as a cosine


class Measured:
    """One kind's shortlist with all its features. Any rule can then weigh it without the models."""

    def __init__(self, kind: Kind, embedded: EmbeddedTurn, judging: Judging) -> None:
        turn, shortlist = judging.turn, judging.selector.shortlist
        self._index = judging.index.facts if kind == "facts" else judging.index.skills
        self._bank, self._judging = getattr(bank_for(judging.selector.embedder), kind), judging
        requests = Requests(embedded, self._bank)
        self._size = size = shortlist.size_for(turn) if kind == "facts" else shortlist.skills
        nearest = [
            top(self._index.by_cosine(probe, turn.tags), size, turn.message) for probe in requests.probes
        ]
        matching = self._matching(requests)
        self.candidates = merged(nearest, matching, size)
        self._without: dict[frozenset[str], Features] = {}
        if self.candidates:
            self._copies = near_copies(self.candidates).sum(1)
            self.features = self._features(requests, matching)
            self.pairs = ClosePairs(
                self.candidates, requests.texts, self.features, shortlist, exhaustive=turn.exhaustive
            )
            cosines = self.features.of("cosine").max(0).tolist()
            for candidate, cosine in zip(self.candidates, cosines, strict=True):
                candidate.cosine = cosine

    def judge(self, rule: Rule) -> list[Candidate]:
        """Give each candidate its strength and its bar."""
        assert rule.relevance
        strengths = self.features.log_odds(rule.relevance).tolist()
        bars = rule.bar(), rule.bar(sensitive=True)
        for at, candidate in enumerate(self.candidates):
            candidate.strength, candidate.bar = strengths[at], bars[candidate.entry.sensitive]

        # The reranker's clearest answer is selected even where shorter facts have taken its share.
        best = max(self.candidates, key=lambda candidate: candidate.logit or 0)
        if (best.logit or 0) >= self._judging.selector.shortlist.answer_logit and not best.entry.sensitive:
            best.strength = max(best.strength, best.bar)

        # Mentioning a person does not bring up their secrets: the rest of the turn has to.
        secrets = {
            at: each for at, each in enumerate(self.candidates) if each.entry.sensitive and each.passes
        }
        people = {at: words for at, each in secrets.items() if (words := self._people_in(each))}
        if people:
            unnamed = self._features_without(frozenset().union(*people.values())).log_odds(rule.relevance)
            for at in people:
                secrets[at].strength = min(secrets[at].strength, float(unnamed[at]))
        return self.candidates

    def _matching(self, requests: Requests) -> list[list[Hit[Entry]]]:
        turn, language = self._judging.turn, self._judging.selector.language
        rankings = (
            self._index.by_bm25(t, turn.tags, language=language, relative=True) for t in requests.texts
        )
        return [top(ranking, self._size, turn.message) for ranking in rankings]

    def _features(self, requests: Requests, matching: list[list[Hit[Entry]]]) -> Features:
        vectors = vectors_of(self.candidates).T
        cosines, history = requests.vectors @ vectors, requests.history @ vectors
        mapped, associated = requests.mapped @ vectors, requests.associated @ vectors
        scores = [{hit.version: hit.score for hit in ranking} for ranking in matching]
        bm25 = np.array([[own.get(each.version, 0) for each in self.candidates] for own in scores])
        best_texts, usual = self._by_texts(requests)
        # An example that is the very message must not take the share of all the other facts that it needs.
        cosines = np.minimum(cosines, np.maximum(best_texts, _MOST_BY_EXAMPLES))
        has_examples = np.array(
            [each.entry.text_vector is not None or len(each.entry.texts) > 1 for each in self.candidates]
        )
        parts = np.array([max(1, len(each.entry.whole) / len(each.entry.text())) for each in self.candidates])
        columns: list[ArrayLike] = [cosines, best_texts, has_examples, mapped, associated, usual]
        columns += [history * by for by in (1, requests.shortness, requests.follows_up, requests.repetition)]
        columns += [bm25 / (bm25.max(1, keepdims=True) + 0.1), 0]
        return Features(stacked(columns, cosines.shape), requests.features, self._copies, parts)

    def _by_texts(self, requests: Requests) -> tuple[Vectors, ArrayLike]:
        """The features `best_text` and `usual`."""
        index = self._judging.index
        if self._index is not index.skills:
            return requests.vectors @ text_vectors_of(self.candidates).T, 0
        texts = [index.skill_texts.vectors(skill.version) for skill in self.candidates]
        best = np.array([(own @ requests.vectors.T).max(0) for own in texts]).T
        return best, self._bank.usual(requests.vectors, np.array([own[0] for own in texts]))

    def _people_in(self, fact: Candidate) -> set[str]:
        """The words of the turn that may stand for a person in the fact."""
        turn = self._judging.turn
        return mentions([turn.message, *turn.history], fact.entry.text(), answers=(fact.logit or 0) > 0)

    def _features_without(self, words: frozenset[str]) -> Features:
        if words not in self._without:
            turn = self._judging.turn
            message, *history = (without_words(text, set(words)) for text in (turn.message, *turn.history))
            requests = Requests(EmbeddedTurn(message, history, self._judging), self._bank)
            self._without[words] = self._features(requests, self._matching(requests))
        return self._without[words]


def measure(judging: Judging, kinds: Sequence[Kind]) -> dict[Kind, Measured]:
    """The kinds that have candidates, with all their features."""
    embedded = EmbeddedTurn(judging.turn.message, judging.turn.history, judging)
    measured = {kind: Measured(kind, embedded, judging) for kind in kinds}
    measured = {kind: own for kind, own in measured.items() if own.candidates}
    while pairs := [pair for own in measured.values() for pair in own.pairs.next_round()]:
        judging.score(pairs)
    for own in measured.values():
        own.features.of("logit")[:] = own.pairs.feature()
    return measured
