"""Whom a fact is about, so that mentioning a person is not enough to bring up their secrets."""

import re
from collections.abc import Iterable

from worker.index.terms import terms_of
from worker.selection.bank import common_words

_WORD = re.compile(r"\w+")
# How English names a person without their name. In other languages, only names are recognised.
_RELATION = re.compile(
    r"(step|grand)?(mother|father|parent|son|daughter|child|children|kid|sister|brother|mum|mom|dad|ma|pa)s?"
    r"|(wife|husband|spouse|partner|(girl|boy)?friend|fiancee?|ex|aunt|uncle|cousin|niece|nephew|sis|bro|boss"
    r"|manager|colleague|coworker|neighbou?r|(room|flat)mate|client)s?"
)


def mentions(messages: Iterable[str], fact: str, *, answers: bool) -> set[str]:
    """The words of the messages, folded, that may stand for a person in the fact.

    "DJ" and a first word such as "Will" may be names, or may be like "HIV" and "Salary". They count as names
    unless the reranker found that the fact `answers` the message.
    """
    words = _WORD.findall(fact)
    names = {"user"}
    for n, word in enumerate(words):
        is_doubtful = word.isupper() or (n == 0 and word.lower() in common_words())
        if len(word) > 1 and (n == 0 or word != word.lower()) and not (is_doubtful and answers):
            names.add(_folded(word))
    names -= {"the", "my"}
    has_relation = any(_RELATION.fullmatch(_folded(word)) for word in words)
    said = {_folded(word) for message in messages for word in set(_WORD.findall(message))}
    return {word for word in said if word in names or (has_relation and _RELATION.fullmatch(word))}


def without_words(message: str, folded: set[str]) -> str:
    gone = {word for word in set(_WORD.findall(message)) if _folded(word) in folded}
    return _WORD.sub(lambda word: "them" if word[0] in gone else word[0], message)


def _folded(word: str) -> str:
    return word.lower() if word.isascii() else " ".join(terms_of(word, "none"))
