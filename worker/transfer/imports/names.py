"""Match the name of a column or key to a field, so that a slip cannot drop its meaning."""

import difflib
import re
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
_NOT_SLIPS = {"score"}
_LONGEST = 80


def _squeeze(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:_LONGEST].lower())


_BY_SPELLING = {_squeeze(field): field for field in FIELDS}


def field_spelt(name: str) -> str | None:
    """The field that `name` spells, apart from case, spaces and punctuation."""
    return _BY_SPELLING.get(_squeeze(name))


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
        raise InvalidInput(
            f"`{name}` looks like `{meant}`; rename it to that, or to `{METADATA_PREFIX}{name}` if it is not"
        )
    return None


def _guess_field(spelling: str) -> str | None:
    for field, words in _OTHER_WORDS.items():
        if words.search(spelling):
            return field
    close = difflib.get_close_matches(spelling, _BY_SPELLING, n=1, cutoff=0.78)
    return _BY_SPELLING[close[0]] if close and spelling not in _NOT_SLIPS else None
