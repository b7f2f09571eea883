"""How facts relate to each other: which repeat another, which update one, and which form a list."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from worker.index.terms import Language, terms_of
from worker.index.vectors import Vectors
from worker.selection.memory_index import unit
from worker.selection.shortlist import Candidate, text_vectors_of

_DUPLICATE_COSINE = 0.8  # Below it, the words are not even compared.
NEAR_COPY_COSINE = 0.9
# English words that a fact says the same without. Negations, tenses and other prepositions all count.
_FILLERS = frozenset({"a", "an", "the", "is", "are", "am", "has", "have", "of", "to", "s", "very", "really"})

_LIST_COSINE = 0.12  # to its members, on average
_LIST_LENGTH = 7
_LIST_SHARE = 0.75  # of the facts that pass
_LIST_ALLOWANCE = 1  # in log-odds

_NEIGHBOURS = 3
_UPDATE_LEAD = 0.14
_UNRELATED = 2  # Facts at the origin, which keep the mean of a few facts from being all that they share.


def near_copies(candidates: Sequence[Candidate]) -> NDArray[np.bool_]:
    """Which candidates say nearly the same as which, as far as their vectors can tell."""
    vectors = text_vectors_of(candidates)
    return (vectors @ vectors.T >= NEAR_COPY_COSINE) | np.eye(len(candidates), dtype=np.bool_)


def duplicates(facts: Sequence[Candidate], language: Language) -> dict[Candidate, Candidate]:
    """For each fact that only repeats another, the newest one that says the same."""
    vectors = text_vectors_of(facts)
    close = np.count_nonzero(vectors @ vectors.T >= _DUPLICATE_COSINE, axis=1) > 1
    groups = defaultdict(list)
    for at in np.flatnonzero(close).tolist():
        entry = facts[at].entry
        groups[entry.sensitive, _gist(entry.whole, language)].append(facts[at])
    newest = {fact: max(group, key=_age) for group in groups.values() for fact in group}
    return {fact: kept for fact, kept in newest.items() if fact is not kept}


def likeness(facts: Sequence[Candidate], to_subjects: Vectors | None = None) -> Vectors:
    """Each fact's cosine to each other, once what they all share, such as the user's name, is taken out.

    `to_subjects` is the association bank's map, if the profile uses the bank.
    """
    vectors = text_vectors_of(facts)
    vectors -= vectors.sum(0) / (len(facts) + _UNRELATED)
    subjects = unit(vectors if to_subjects is None else vectors @ to_subjects)
    cosines = subjects @ subjects.T
    np.fill_diagonal(cosines, 0)
    return cosines


def likely_updates(facts: Sequence[Candidate], cosines: Vectors) -> dict[Candidate, list[Candidate]]:
    """For each fact, the later ones that are clearly more like it than their other neighbours are."""
    ranked = np.sort(np.concatenate([cosines, np.zeros((len(facts), _NEIGHBOURS + 1))], 1))
    crowd = ranked[:, -_NEIGHBOURS - 1 : -1].mean(1)
    order = np.argsort(sorted(range(len(facts)), key=lambda at: _age(facts[at])))
    lead = np.where(order > order[:, None], cosines - (crowd + crowd[:, None]) / 2, 0)
    updates: dict[Candidate, list[Candidate]] = {fact: [] for fact in facts}
    for old, new in np.argwhere(lead >= _UPDATE_LEAD).tolist():
        updates[facts[old]].append(facts[new])
    return updates


def rest_of_a_list(facts: Sequence[Candidate], cosines: Vectors) -> list[Candidate]:
    """The facts that fall just short, but are like many that pass: the last of ten allergies.

    The more facts apply, the smaller is the share of each, so a long list would otherwise lose its end.
    """
    # The reranker must not have said that one is no answer.
    possible = np.array(
        [(fact.logit or 0) >= 0 and fact.strength >= fact.bar - _LIST_ALLOWANCE for fact in facts]
    )
    passing = np.array([fact.passes for fact in facts])
    members = passing & possible
    if members.sum() < max(_LIST_LENGTH, _LIST_SHARE * passing.sum()):
        return []
    listed = possible & (cosines[:, members].mean(1) >= _LIST_COSINE)
    return [facts[at] for at in np.flatnonzero(listed).tolist()]


def _age(fact: Candidate) -> tuple[float, int]:
    return fact.entry.created, fact.version


def _gist(text: str, language: Language) -> object:
    """Equal for texts with the same words in the same order.

    Vectors cannot decide this: "is 7" and "is 8" are as near as any two spellings of one fact.
    """
    words = re.findall(r"[-+]?\d[\d.,:]*\d|[-+]?\d|\w+[+#]*|[$€£¥₹%<>]", text)
    stems = [_stem(word, language) for word in words if word.lower() not in _FILLERS]
    # With only two words after its subject, "is allergic to nuts" is also "has a nut allergy".
    return (stems[0], frozenset(stems[1:])) if len(stems) == 3 else tuple(stems)


@lru_cache(4096)
def _stem(word: str, language: Language) -> str:
    # The stemmer leaves "allergy" and "allergic" apart by a final i.
    return " ".join(terms_of(word, language)).removesuffix("i") if word.isalpha() else word.casefold()
