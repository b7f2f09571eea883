"""Cutting messages and long facts into sentences and clauses."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？।؟])|\n")
_CLAUSE_END = re.compile(r"(?<=[,;:])\s+|(?<=[，；：،])|\s(?:and|then|und|dann|et|puis|[+&])\s")
_QUESTION = re.compile(r"[?？؟]\W*$")
_WORD = re.compile(r"[^\W\d_]+")

# A fact's stored vectors follow from these two, so changing either needs a new store format.
_LONG_FACT_BYTES = 1000
_FACT_PART_CHARACTERS = 300

_LEAST_PART_BYTES = 9
_PART_CHARACTERS = 200
_PARTS_BYTES = 2500  # of a message, which bounds the time that embedding them takes


def fact_parts(text: str) -> list[str]:
    """A fact's text, or a few sentences at a time if one vector would blur it."""
    if len(text.encode()) <= _LONG_FACT_BYTES:
        return [text]
    parts: list[str] = []
    for piece in _at_most(_FACT_PART_CHARACTERS, _SENTENCE_END.split(text)):
        if parts and len(parts[-1]) + len(piece) < _FACT_PART_CHARACTERS:
            parts[-1] += f" {piece}"
        else:
            parts.append(piece)
    return parts or [text]


def message_parts(message: str, most: int) -> list[str]:
    """The clauses that may each be a request, likeliest first.

    A message of one clause has no parts, and one of more than `most` clauses has sentences for parts.
    """
    parts = list(dict.fromkeys(_at_most(_PART_CHARACTERS, _SENTENCE_END.split(message))))
    if len(parts) <= most:
        clauses = _joining_short(clause for sentence in parts for clause in _CLAUSE_END.split(sentence))
        parts = clauses if len(clauses) <= most else parts
    if len(parts) < 2:
        return []
    ranked = _likeliest_requests(parts, message)[:most]
    sizes = accumulate(len(part.encode()) for part in ranked)
    return [part for part, size in zip(ranked, sizes, strict=True) if size <= _PARTS_BYTES]


def is_question(text: str) -> bool:
    return bool(_QUESTION.search(text))


def names_skill(message: str, name: str) -> bool:
    """Whether the name stands in the message as whole words, with any case, and spaces for its hyphens."""
    words = r"[-_\s]+".join(map(re.escape, re.split(r"[-_\s]+", name.strip())))
    return bool(re.search(rf"(?<![\w-]){words}(?![\w-])", message, re.IGNORECASE))


def calls_skill(message: str, name: str) -> bool:
    """Whether the message holds the name as a command, such as `/deploy`."""
    return bool(name and re.search(rf"(?<!\S)/{re.escape(name)}(?![\w/-])", message, re.IGNORECASE))


def _at_most(characters: int, pieces: Iterable[str]) -> list[str]:
    """The pieces that are not blank, with any that is longer broken between words."""
    return [
        line
        for piece in map(str.strip, pieces)
        for line in (textwrap.wrap(piece, characters) if len(piece) > characters else [piece])
        if line
    ]


def _joining_short(clauses: Iterable[str]) -> list[str]:
    """A word or two, such as "ok," or an item of a list, asks for nothing alone."""
    joined: list[str] = []
    for clause in filter(None, clauses):
        if joined and min(len(clause.encode()), len(joined[-1].encode())) < _LEAST_PART_BYTES:
            joined[-1] += f" {clause}"
        else:
            joined.append(clause)
    return joined


def _likeliest_requests(sentences: list[str], message: str) -> list[str]:
    """A request tends to be a question, to stand apart from a paste, and to use words that it lacks."""
    counts = Counter(_WORD.findall(message.lower()))
    lines = set(map(str.strip, message.splitlines()))
    paragraphs = set(map(str.strip, re.split(r"\n\s*\n", message)))
    ends = {sentences[0], sentences[-1]}

    def likelihood(sentence: str) -> float:
        words = _WORD.findall(sentence.lower())
        novelty = sum(1 / (counts[word] or 1) for word in words) / (len(words) + 2)
        apart = (sentence in lines) + (sentence in paragraphs) + 2 * (sentence in ends)
        return novelty * (1 + apart + 2 * is_question(sentence))

    return sorted(sentences, key=likelihood, reverse=True)
