"""A turn, from its text to its outcome: embed, shortlist, score, decide."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from recallq.outcomes import Outcome, StoredWarning
from recallq.requests import Turn
from worker.models.embedder import Embedder, Vectors
from worker.models.lanes import OutOfTime
from worker.selection.focus import Cue, Gauge, request_in, thread_length
from worker.selection.queries import build_query
from worker.selection.scoring import Slate, score
from worker.selection.screen import Evidence, Scored, Screen, replay
from worker.selection.selector import Selector
from worker.selection.shortlist import MemoryIndex, Shortlisted

_LATE = StoredWarning(code="deadline", message="The deadline came before every candidate was scored.")
_NO_VECTOR = StoredWarning(code="invalid_vector", message="The embedder gave no usable vector for the query.")
_FOCUSED = StoredWarning(
    code="message_shortened", message="Of a long message, only the request at one end was read."
)
_HISTORY_FOCUSED = StoredWarning(
    code="history_shortened", message="Of a long earlier message, one end was read."
)


class NoVector(Exception):
    """The embedder gave NaN or zeros for a query."""


class Lineup(NamedTuple):
    """A turn that is ready for the reranker."""

    facts: Slate
    skills: Slate
    warnings: list[StoredWarning]
    timings: dict[str, float]


def select(
    turn: Turn, index: MemoryIndex, selector: Selector, deadline: float | None, *, screened: bool
) -> tuple[Outcome, Evidence | None]:
    """Choose a turn's facts and skills. One that was scored without the screen also yields evidence."""
    screen = selector.calibration.screen if screened else None
    try:
        facts, skills, warnings, timings = line_up(turn, index, selector, deadline, screen)
    except OutOfTime:
        return Outcome(status="expired", warnings=[_LATE]), None
    except NoVector:
        return Outcome(status="failed", warnings=[_NO_VECTOR]), None

    started = time.perf_counter()
    in_time = score((facts, skills), selector.reranker, deadline)
    timings["rerank"] = 1000 * (time.perf_counter() - started)

    pairs_scored = facts.pairs_scored + skills.pairs_scored
    warnings += [*facts.rejections(), *skills.rejections(), *([] if in_time else [_LATE])]
    result = Outcome(
        status="complete" if in_time else "partial" if pairs_scored else "expired",
        verdicts=[*facts.verdicts(turn.explain), *skills.verdicts(turn.explain)],
        pairs_scored=pairs_scored,
        warnings=list(dict.fromkeys(warnings)),
        timings=timings,
    )
    # A screened turn that happened to skip nothing is no fair sample of the traffic.
    is_sample = pairs_scored and not screen
    return result, _evidence(facts, skills, selector.calibration.screen) if is_sample else None


def line_up(
    turn: Turn, index: MemoryIndex, selector: Selector, deadline: float | None, screen: Screen | None
) -> Lineup:
    """Build and embed the turn's queries, and shortlist for each. Raises `OutOfTime` and `NoVector`."""
    embedder, reranker = selector.embedder, selector.reranker
    started = time.perf_counter()
    forms = {"facts": selector.queries.facts, "skills": selector.queries.skills}
    focus = selector.queries.focus
    kinds = index.kinds if turn.message.strip() and not (focus and focus.is_small_talk(turn.message)) else []
    gauge = gauge_for(turn, index, embedder, deadline)
    turn, warnings = _focused(turn, selector, gauge) if kinds else (turn, [])
    queries = {
        kind: build_query(turn, forms[kind], selector.queries, embedder, reranker.tokens) for kind in kinds
    }
    vectors = dict(zip(kinds, gauge.embed([query.embedded for query in queries.values()]), strict=True))
    embedded = time.perf_counter()

    texts = {kind: queries[kind].scored if kind in queries else "" for kind in forms}
    facts = (
        index.facts(texts["facts"], vectors["facts"], turn.tags, selector.shortlist)
        if "facts" in kinds
        else []
    )
    skills = index.skills(vectors["skills"], turn.tags, selector.shortlist) if "skills" in kinds else []
    warnings += [warning for query in queries.values() for warning in query.warnings]
    warnings += _shortened(facts + skills, embedder)
    return Lineup(
        Slate(texts["facts"], facts, selector.calibration.facts, screen.facts if screen else None),
        Slate(texts["skills"], skills, selector.calibration.skills, screen.skills if screen else None),
        warnings,
        {"embed": 1000 * (embedded - started), "shortlist": 1000 * (time.perf_counter() - embedded)},
    )


def gauge_for(turn: Turn, index: MemoryIndex, embedder: Embedder, deadline: float | None) -> Gauge:
    """A gauge that embeds each of the turn's texts once, however often it is asked for."""
    known: dict[str, Vectors] = {}

    def embed(texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            vectors = embedder.embed_queries(new, deadline)
            if not np.isfinite(vectors).all():
                raise NoVector
            known.update(zip(new, vectors, strict=True))
        return np.array([known[text] for text in texts])

    return Gauge(embed, partial(index.closeness, tags=turn.tags))


def _focused(turn: Turn, selector: Selector, gauge: Gauge) -> tuple[Turn, list[StoredWarning]]:
    """The turn without what is beside the point, if the profile asks for that."""
    formats, focus = selector.queries, selector.queries.focus
    if focus is None:
        return turn, []
    limit = formats.max_message_tokens or selector.embedder.query_room
    if (shortened := selector.embedder.tokens.head_and_tail(turn.message, limit)) != turn.message:
        request = request_in(turn.message, shortened, gauge)
        if request == shortened:
            return turn.model_copy(update={"history": ()}), []
        return turn.model_copy(update={"message": request, "history": ()}), [_FOCUSED]
    most = formats.history_characters
    whole = [] if focus.cue(turn.message) is Cue.NONE else focus.recent(turn.history)
    earlier = [text if len(text) <= most else request_in(text, text[:most], gauge) for text in whole]
    first = len(earlier) - thread_length(
        [*earlier, turn.message], focus, selector.calibration.follow_up, gauge
    )
    warnings = [] if earlier[first:] == whole[first:] else [_HISTORY_FOCUSED]
    return turn.model_copy(update={"history": tuple(earlier[first:])}), warnings


def _shortened(shortlist: Sequence[Shortlisted], embedder: Embedder) -> Iterator[StoredWarning]:
    room = embedder.passage_room
    for candidate in shortlist:
        # A token is at least a byte, so most texts need no counting.
        long = (text for text in candidate.texts if len(text.encode()) >= room)
        if any(len(embedder.tokens.head(text, room + 1)) > room for text in long):
            message = f"The embedder read only this memory's first {room} tokens."
            yield StoredWarning(code="memory_shortened", message=message, version=candidate.version)


def _evidence(facts: Slate, skills: Slate, screen: Screen | None) -> Evidence | None:
    """None unless every pair has a logit."""
    screen = screen or Screen()
    numbers, selected, kept = [], 0, 0
    for slate, ceiling in ((facts, screen.facts), (skills, screen.skills)):
        scored = list(slate.scored().values())
        if len(scored) < len(slate.shortlist):
            return None
        picks = set(slate.contest.selected())
        selected += len(picks)
        kept += len(picks.intersection(replay(scored, slate.contest.rule, ceiling).selected()))
        numbers.append(tuple(map(_rounded, scored)))
    return Evidence(facts=numbers[0], skills=numbers[1], selected=selected, kept=kept)


def _rounded(scored: Scored) -> Scored:
    """Three decimals halve what Redis has to keep."""
    (cosine, lexical, text_cosines, *_), logits = scored
    signals = scored.signals._replace(
        cosine=round(cosine, 3),
        lexical=round(lexical, 3),
        text_cosines=tuple(round(each, 3) for each in text_cosines),
    )
    return Scored(signals, tuple(round(logit, 3) for logit in logits))
