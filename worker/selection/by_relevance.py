"""Judging a turn's candidates by the fitted relevance: read its requests, shortlist, measure, weigh."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from recallq.outcomes import StoredWarning
from worker.index.vectors import Hit, Vectors
from worker.selection.associations import associations_for, common_words
from worker.selection.judging import Judging
from worker.selection.memory_index import Entry, unit
from worker.selection.relevance import Features, Numbers, logit_feature, stacked
from worker.selection.rule import Kind, Rule
from worker.selection.sentences import is_question, message_parts
from worker.selection.shortlist import Candidate, merged, top, vectors_of

_MOST_EMBEDDED_PARTS = 24
_MOST_PARTS = 6
_HISTORY_MESSAGES = 4
_HISTORY_DECAY = 0.6  # the weight of an earlier message, against the one after it
_HISTORY_TOKENS = 64
_SHORT_BYTES = 22  # A request of this length is half short. Bytes serve every script about alike.



class Requests:
    """A turn as vectors: its whole message, the clauses that may be requests, and its history."""

    def __init__(self, message: str, judging: Judging) -> None:
        embedder, formats = judging.selector.embedder, judging.selector.queries
        room = min(embedder.query_room, formats.max_message_tokens or embedder.query_room)
        whole = embedder.tokens.head_and_tail(message, room)
        parts, are_all = message_parts(message, _MOST_EMBEDDED_PARTS)
        recent = judging.turn.history[-_HISTORY_MESSAGES:]
        earlier = [embedder.tokens.head_and_tail(text, min(room, _HISTORY_TOKENS)) for text in recent]
        texts = [whole, *parts]
        vectors, past = np.split(judging.embed([*texts, *earlier]), [len(texts)])

        bank = associations_for(embedder)
        associated, personal, impersonal = bank.look_up(vectors)
        kept = [0, *_best_parts(parts, personal[1:] - 4 * impersonal[1:])]
        self.texts = [texts[at] for at in kept]
        self.vectors, self.associated = vectors[kept], associated[kept]
        self.mapped = bank.mapped(self.vectors)
        self.features = np.column_stack([np.array(kept) > 0, personal[kept], impersonal[kept]])
        self.shortness = np.array([[_SHORT_BYTES / (_SHORT_BYTES + len(t.encode()))] for t in self.texts])
        history = unit(_HISTORY_DECAY ** np.arange(len(past), dtype=np.float32)[::-1] @ past)
        self.repetition = (self.vectors @ history)[:, None]
        self.history = history + 2 * bank.mapped(history) if earlier else history

        if whole != message and not (are_all and len(kept) == len(texts)):
            text = f"Of a long message, its two ends and {len(kept) - 1} likely requests were read."
            judging.warn(StoredWarning(code="message_shortened", message=text))
        if earlier != list(recent):
            text = f"Of a long earlier message, {_HISTORY_TOKENS} tokens from its two ends were read."
            judging.warn(StoredWarning(code="history_shortened", message=text))

    @property
    def probes(self) -> Vectors:
        """What the index is searched with: each request, and a rough sum of what else counts."""
        return self.vectors + self.mapped + self.associated + 0.4 * self.history


class Measured:
    """One kind's shortlist with all its features. Any rule can then weigh it without the models."""

    def __init__(self, kind: Kind, requests: Requests, judging: Judging) -> None:
        turn, shortlist = judging.turn, judging.selector.shortlist
        self._index = judging.index.facts if kind == "facts" else judging.index.skills
        self._requests, self._judging = requests, judging
        self._size = size = shortlist.size_for(turn) if kind == "facts" else shortlist.skills
        nearest = [
            top(self._index.by_cosine(probe, turn.tags), size, turn.message) for probe in requests.probes
        ]
        matching = self._matching(requests)
        self.candidates = merged(nearest, matching, size)
        self.pairs: dict[int, tuple[str, str]] = {}  # by candidate
        if self.candidates:
            self.features = self._features(requests, matching)
            self._choose_pairs()

    def add_logits(self) -> None:
        """Call it once the candidates of `pairs` have been scored."""
        logits = {at: logit for at in self.pairs if (logit := self.candidates[at].logit) is not None}
        self.features.match[..., -1] = logit_feature(logits, len(self.candidates), cut_short=self._cut_short)

    def judge(self, rule: Rule) -> list[Candidate]:
        """Give each candidate its strength and its bar."""
        assert rule.relevance
        strengths = self.features.log_odds(rule.relevance).tolist()
        bars = rule.bar(), rule.bar(sensitive=True)
        for at, candidate in enumerate(self.candidates):
            candidate.strength, candidate.bar = strengths[at], bars[candidate.entry.sensitive]
            if candidate.entry.sensitive and candidate.passes and at in self._names:
                # Naming a person does not bring up their secrets: the rest of the message has to.
                unnamed = self._unnamed_features.log_odds(rule.relevance)[at]
                candidate.strength = min(candidate.strength, float(unnamed))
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
        columns = [cosines, self._best_texts(requests), mapped, associated]
        columns += [history, history * requests.shortness, history * requests.repetition]
        columns += [bm25 / (bm25.max(1, keepdims=True) + 0.1), 0]
        return Features(stacked(columns, cosines.shape), requests.features)

    def _best_texts(self, requests: Requests) -> Vectors | float:
        index = self._judging.index
        if self._index is not index.skills:
            return 0
        texts = (index.skill_texts.vectors(skill.version) for skill in self.candidates)
        return np.array([(own @ requests.vectors.T).max(0) for own in texts]).T

    def _choose_pairs(self) -> None:
        """A small reranker tells only whether a text answers a question. With a candidate that is far from
        every request it always says no, so that pair is not scored.
        """
        rule, exhaustive = self._judging.selector.shortlist, self._judging.turn.exhaustive
        cosines, lexical = self.features.match[..., 0], self.features.match[..., -2]
        closeness: Numbers = cosines + 0.1 * lexical
        best = closeness.max(0)
        close = [at for at in np.argsort(-best).tolist() if exhaustive or best[at] >= rule.rerank_from_cosine]
        self._cut_short = not exhaustive and len(close) > rule.reranked
        for at in close[: rule.reranked] if self._cut_short else close:
            self.pairs[at] = self._requests.texts[closeness[:, at].argmax()], self.candidates[at].entry.text()
        for at, (candidate, cosine) in enumerate(zip(self.candidates, cosines.max(0).tolist(), strict=True)):
            candidate.cosine, candidate.pairs_skipped = cosine, int(at not in self.pairs)

    @cached_property
    def _names(self) -> dict[int, set[str]]:
        """For each sensitive candidate that shares any with the message, those names."""
        said = set(re.findall(r"\w+", self._judging.turn.message.lower()))
        sensitive = [
            (at, each.entry.text()) for at, each in enumerate(self.candidates) if each.entry.sensitive
        ]
        return {at: names for at, text in sensitive if (names := _names_in(text) & said)}

    @cached_property
    def _unnamed_features(self) -> Features:
        names = set().union(*self._names.values())
        message = re.sub(
            r"\w+", lambda word: "them" if word[0].lower() in names else word[0], self._judging.turn.message
        )
        requests = Requests(message, self._judging)
        return self._features(requests, self._matching(requests))


def measure(judging: Judging, kinds: Sequence[Kind]) -> dict[Kind, Measured]:
    """The kinds that have candidates. Each model is called once."""
    with judging.timing("embed"):
        requests = Requests(judging.turn.message, judging)
    with judging.timing("shortlist"):
        measured = {kind: Measured(kind, requests, judging) for kind in kinds}
        measured = {kind: own for kind, own in measured.items() if own.candidates}
    judging.score([(own.candidates[at], pair) for own in measured.values() for at, pair in own.pairs.items()])
    for own in measured.values():
        own.add_logits()
    return measured


def _best_parts(parts: Sequence[str], personal: Vectors) -> list[int]:
    """The positions, after the whole message, of the parts that are most like a request."""
    likeness = personal + np.array(list(map(is_question, parts)))
    return sorted((np.argsort(-likeness)[:_MOST_PARTS] + 1).tolist())


def _names_in(fact: str) -> set[str]:
    first, *rest = re.findall(r"\w+", fact) or [""]
    words = rest if first.lower() in common_words() else [first, *rest]
    return {word.lower() for word in words if word.istitle() and len(word) > 1}
