"""How text becomes the terms that BM25 matches."""

import re
import unicodedata
from functools import cache
from typing import Literal

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

# With "none", words are neither stemmed nor dropped, which suits a mix of languages.
Language = Literal[
    "none",
    "danish",
    "dutch",
    "english",
    "finnish",
    "french",
    "german",
    "hungarian",
    "italian",
    "norwegian",
    "portuguese",
    "russian",
    "spanish",
    "swedish",
]

# Accents, Hebrew points, and Arabic vowel marks and stretching: writers may leave them all out.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]")
# Scripts without spaces between words: Thai and Lao, kana, Han, and Hangul, whose particles attach.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+")
_IDENTIFIER = re.compile(r"(?<![^\W_])[^\W_]++(?:[-_.:/]++[^\W_]++)+")
# Rare in statements and common in questions, so BM25 would take them for the query's best terms.
_ENGLISH_ASKING = (
    "how what when where which who why do does did am were has have had can could should would "
    "i me my we us our you your"
)


def terms_of(word: str, language: Language) -> list[str]:
    """Stems, identifiers such as `err_conn-42` whole, and CJK characters alone and in pairs."""
    terms: list[str] = []
    if word.isascii():
        word = word.lower()
    else:
        word = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFKD", word).casefold())
        word = unicodedata.normalize("NFC", word)
        for run in _UNSPACED.findall(word):
            terms += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
        word = _UNSPACED.sub(" ", word)
    return terms + _stemmer(language).analyze(word) + _IDENTIFIER.findall(word)


def without_stop_words(query: str, language: Language) -> str:
    """A stop word stays if its capitals make it a name, as in "Who is Will?" or "IT", or if it is all."""
    kept, starts_sentence = [], True
    for word in query.split():
        is_name = len(word) > 1 and (word.isupper() or (word.istitle() and not starts_sentence))
        if is_name or _stop_filter(language).analyze(word):
            kept.append(word)
        starts_sentence = word.endswith((".", "!", "?"))
    return " ".join(kept) or query


@cache
def _stemmer(language: Language) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.ascii_fold())
    return (builder if language == "none" else builder.filter(Filter.stemmer(language))).build()


@cache
def _stop_filter(language: Language) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase())
    if language != "none":
        builder = builder.filter(Filter.stopword(language))
    if language == "english":
        builder = builder.filter(Filter.custom_stopword(_ENGLISH_ASKING.split()))
    return builder.build()
