"""Match the name of a column or key to a field, so that a slip cannot drop its meaning."""

import difflib
import re
from collections.abc import Iterable
from functools import lru_cache

from recallq.errors import InvalidInput
from recallq.memories import Document, Fact, Skill

FIELDS = frozenset({"scope", *Fact.model_fields, *Skill.model_fields, *Document.model_fields})
METADATA_PREFIX = "metadata."

_OTHER_WORDS = {
    "sensitive": re.compile("sensit|sensib|priva[tc]|secret|confidential|^(is)?pii$"),
    "scope": re.compile("scope|^(user|tenant|workspace|owner|account|customer|namespace)(id|name)?$"),
    "pinned": re.compile("pinned|^pin$"),
    "expires_at": re.compile("expir|^ttl$|^validuntil$"),
}
_OTHER_NAMES_OF_TEXT = ("content", "memory", "fact", "pagecontent")
_NOT_SLIPS = {"score"}
# `created_by` or `annual` is no slip, and one of these that is kept as metadata exposes nothing.
_NOT_GUESSED = {"created_at", "updated_at", "manual", "replaces"}
_LONGEST = 80


class WrongLayout(InvalidInput):
    """A fault in how a file lays its rows out. It is told once, however many rows have it."""


def _squeeze(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:_LONGEST].lower())


_BY_SPELLING = {_squeeze(field): field for field in FIELDS}
_GUESSED = [spelling for spelling, field in _BY_SPELLING.items() if field not in _NOT_GUESSED]


def field_spelt(name: str) -> str | None:
    """The field that `name` spells, apart from case, spaces and punctuation."""
    return _BY_SPELLING.get(_squeeze(name))


def text_name(names: Iterable[str]) -> str | None:
    """Which of these names other systems use for what we call `text`."""
    spellings = {_squeeze(name): name for name in names}
    return next((spellings[other] for other in _OTHER_NAMES_OF_TEXT if other in spellings), None)


def suggests_sensitive(name: str) -> bool:
    return bool(_OTHER_WORDS["sensitive"].search(_squeeze(name)))


def field_named(name: str) -> str | None:
    """Like `field_spelt`, but refuse a name that only resembles a field."""
    return None if name.startswith(METADATA_PREFIX) else _match(name[:_LONGEST])


@lru_cache(maxsize=1024)
def _match(name: str) -> str | None:
    if field := field_spelt(name):
        return field
    if meant := _guess_field(_squeeze(name)):
        raise WrongLayout(
            f"`{name}` looks like `{meant}`; rename it to that, or to `{METADATA_PREFIX}{name}` if it is not"
        )
    return None


def _guess_field(spelling: str) -> str | None:
    for field, words in _OTHER_WORDS.items():
        if words.search(spelling):
            return field
    close = difflib.get_close_matches(spelling, _GUESSED, n=1, cutoff=0.78)
    return _BY_SPELLING[close[0]] if close and spelling not in _NOT_SLIPS else None
