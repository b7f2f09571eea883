"""Judging a turn's candidates by the reranker's logit alone, as the Stem reranker's card prescribes."""

import heapq
import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from worker.index.vectors import Vectors
from worker.selection.judging import Judging
from worker.selection.queries import build_query
from worker.selection.related import duplicates, likely_updates, likeness
from worker.selection.rule import Kind, Rule
from worker.selection.screen import Ceiling, Scored, Screen, Signals
from worker.selection.shortlist import Candidate, merged, top

_FACTS_WITH_UPDATES = 8  # the nearest, whose likely updates are shortlisted however far off they are


class Shortlist:
    """One kind's candidates, with the texts that the reranker may read of each."""

    def __init__(self, kind: Kind, query: str, vector: Vectors, judging: Judging) -> None:
        self.query, self._judging = query, judging
        self.texts: list[list[str]] = []
        self.signals: list[Signals] = []
        self.candidates = self._facts(vector) if kind == "facts" else self._skills(vector)
        self.logits: list[dict[int, float]] = [{} for _ in self.candidates]

    def worth_scoring(self, rule: Rule, ceiling: Ceiling | None) -> list[tuple[int, int]]:
        """The positions of candidates and of their texts. Each one's nearest text comes before the others."""
        pairs = [(at, text) for at, texts in enumerate(self.texts) for text in range(len(texts))]
        for at, text in list(pairs) if ceiling else ():
            if ceiling and ceiling.over(self.signals[at], text) < self.signals[at].bar(rule):
                pairs.remove((at, text))
                self.candidates[at].pairs_skipped += 1
                self.candidates[at].fate = "screened"
        return sorted(pairs, key=lambda pair: pair[1])

    def judge(self, rule: Rule) -> list[Candidate]:
        """Give each candidate its strength and its bar."""
        for candidate, signals in zip(self.candidates, self.signals, strict=True):
            candidate.strength = -math.inf if candidate.logit is None else candidate.logit
            candidate.bar = signals.bar(rule)
        return self.candidates

    def scored(self) -> tuple[Scored, ...] | None:
        """The shortlist's numbers, if every pair has a logit."""
        if any(len(logits) < len(texts) for logits, texts in zip(self.logits, self.texts, strict=True)):
            return None
        return tuple(
            Scored(signals, tuple(round(logits[text], 3) for text in sorted(logits)))
            for signals, logits in zip(self.signals, self.logits, strict=True)
        )

    def _facts(self, vector: Vectors) -> list[Candidate]:
        turn, selector, index = self._judging.turn, self._judging.selector, self._judging.index.facts
        size = selector.shortlist.size_for(turn)
        nearest = top(index.by_cosine(vector, turn.tags), 2 * size, "")
        matching = top(index.by_bm25(self.query, turn.tags, language=selector.language), 2 * size, "")
        facts = merged([nearest], [matching] * selector.shortlist.bm25, 2 * size)
        if not facts:
            return []
        repeats = duplicates(facts, selector.language)
        facts = [fact for fact in facts if fact not in repeats]
        updates = likely_updates(facts, likeness(facts))
        first = facts[:_FACTS_WITH_UPDATES]
        facts = list(dict.fromkeys(chain(first, *(updates[fact] for fact in first), facts)))[:size]
        bm25 = {hit.version: hit.score for hit in matching}
        for fact in facts:
            fact.cosine = float(fact.vector @ vector)
            lexical, cosine = round(math.log1p(bm25.get(fact.version, 0)), 3), round(fact.cosine, 3)
            self.texts.append([fact.entry.text()])
            self.signals.append(Signals(lexical, (cosine,), sensitive=fact.entry.sensitive))
        return facts

    def _skills(self, vector: Vectors) -> list[Candidate]:
        turn, rule, index = self._judging.turn, self._judging.selector.shortlist, self._judging.index
        searched = index.skills if rule.skill_cosine == "centroid" else index.skill_texts
        skills = merged(
            [top(searched.by_cosine(vector, turn.tags), rule.skills, turn.message)], [], rule.skills
        )
        for skill in skills:
            skill.cosine = float(skill.vector @ vector)
            cosines = np.vecdot(index.skill_texts.vectors(skill.version), vector).tolist()
            examples = heapq.nlargest(rule.examples, range(1, len(cosines)), key=cosines.__getitem__)
            rows = sorted([0, *examples], key=cosines.__getitem__, reverse=True)
            self.texts.append([skill.entry.texts[row] for row in rows])
            own = tuple(round(cosines[row], 3) for row in rows)
            self.signals.append(Signals(0.0, own, has_examples=len(cosines) > 1))
        return skills


def measure(judging: Judging, kinds: Sequence[Kind], screen: Screen | None) -> dict[Kind, Shortlist]:
    """The kinds that have candidates, scored as far as the screen lets them be."""
    selector = judging.selector
    formats, tokens = selector.queries, selector.reranker.tokens
    queries = [
        build_query(judging.turn, getattr(formats, kind), formats, selector.embedder, tokens)
        for kind in kinds
    ]
    vectors = judging.embed([query.embedded for query in queries])
    for warning in chain.from_iterable(query.warnings for query in queries):
        judging.warn(warning)
    shortlists = {
        kind: Shortlist(kind, query.scored, vector, judging)
        for kind, query, vector in zip(kinds, queries, vectors, strict=True)
    }
    # By rank across the kinds, so that a deadline leaves the best of both scored.
    ranked = [
        (rank, own, *pair)
        for kind, own in shortlists.items()
        for rank, pair in enumerate(
            own.worth_scoring(getattr(selector.calibration, kind), getattr(screen, kind, None))
        )
    ]
    pairs = [pair[1:] for pair in sorted(ranked, key=lambda pair: pair[0])]
    logits = judging.score(
        [(own.candidates[at], (own.query, own.texts[at][text])) for own, at, text in pairs]
    )
    for (own, at, text), logit in zip(pairs, logits, strict=True):
        if logit is not None:
            own.logits[at][text] = logit
    return {kind: own for kind, own in shortlists.items() if own.candidates}
