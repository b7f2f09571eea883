"""Whom a fact is about, so that mentioning a person is not enough to bring up their secrets."""

import re

from worker.selection.associations import common_words

_WORD = re.compile(r"\w+")
# How English names a person without their name. In other languages, only names are recognised.
_RELATION = re.compile(
    r"(step|grand)?(mother|father|parent|son|daughter|child|children|kid|sister|brother|mum|mom|dad|ma|pa)s?"
    r"|(wife|husband|spouse|partner|(girl|boy)?friend|fianc[ée]e?|ex|aunt|uncle|cousin|niece|nephew|boss|manager"
    r"|colleague|coworker|neighbou?r|(room|flat)mate|client)s?"
)


def mentions(message: str, fact: str) -> set[str]:
    """The message's words, in lower case, that may stand for a person in the fact."""
    said = set(_WORD.findall(message.lower()))
    first, *rest = _WORD.findall(fact) or [""]
    # Any first word has a capital, so there it marks a name only if the word is not a common one.
    capitalised = rest if first.lower() in common_words() else [first, *rest]
    names = {word.lower() for word in capitalised if word.istitle() and len(word) > 1}
    has_relation = any(_RELATION.fullmatch(word.lower()) for word in (first, *rest))
    return {word for word in said if word in names or (has_relation and _RELATION.fullmatch(word))}


def without_words(message: str, words: set[str]) -> str:
    return _WORD.sub(lambda word: "them" if word[0].lower() in words else word[0], message)
