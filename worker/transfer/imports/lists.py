"""Lists that were written as one text, in a table's cell or elsewhere."""

import json
import re
from contextlib import suppress
from typing import Any

from recallq import limits
from worker.transfer.imports.front_matter import load_yaml

_NAMES = re.compile(r"[,;|\n]")
SEPARATORS = {"tags": _NAMES, "replaces": _NAMES, "examples": re.compile(r"[|\n]")}


def read_list(field: str, text: str) -> list[Any]:
    """Read `a, b`, or a list in brackets: as JSON, as Python prints one, or with no quotes."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
        if len(text) <= limits.EXAMPLES_BYTES and isinstance(items := load_yaml(text), list):
            return items
        if SEPARATORS[field] is _NAMES:
            text = re.sub(r"[\[\]]", ",", text)
    return [item.strip() for item in SEPARATORS[field].split(text) if item.strip()]
