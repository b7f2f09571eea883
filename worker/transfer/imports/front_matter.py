"""Front matter as people write it, which is often not YAML.

YAML refuses a description that holds a colon, and cuts one at ` #`. So each key is read on its own: YAML
reads what is quoted, bracketed or nested, and any other value is the text that stands there.
"""

import re
from contextlib import suppress
from itertools import accumulate
from textwrap import dedent
from typing import Any

import yaml

from recallq import limits
from recallq.errors import InvalidInput

# Up to three words. A longer phrase before a colon goes on from the line above, as does a URL or a time.
_KEY = re.compile(
    r"""^(?![-#])["']?([^\s:"']{1,80}(?: [^\s:"']{1,80}){0,2})["']? ?:(?!//|\d\d\b)""", re.MULTILINE
)
_ITEM = re.compile(r"^-(?=\s|$)", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^(?:#|[ \t]+# ).*\n?", re.MULTILINE)
_COMMENT_AFTER_WORD = re.compile(r"(\S*)\s+#\s.*")
_ALIAS = re.compile(r"\*[\w-]+")
_BRACKET = re.compile(r"[\[\]{}]")
_YAML_OPENERS = tuple("\"'|>[{")
_TEXTS = ("description", "title")
_LISTS_OF_TEXTS = ("examples", "tags")


def read_front_matter(block: str) -> dict[str, Any]:
    """Every value is text, or lists and tables of text, so a skill may be named `2048` or `no`."""
    fields = _read_table(block)
    if isinstance(metadata := fields.get("metadata"), str) and metadata:
        # YAML could not read the table, so its keys are read one by one too.
        fields["metadata"] = _read_table(dict(_entries(block))["metadata"]) or {"metadata": metadata}
    return fields


def load_yaml(text: str) -> Any:
    """The value, or None if the text is not YAML."""
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(text))
    if max(depths, default=0) > limits.METADATA_DEPTH:  # YAML takes a minute over 200,000 open brackets.
        return None
    with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):  # the last two from an escape
        # A few aliases can stand for gigabytes.
        if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            return yaml.load(text, yaml.BaseLoader)
    return None


def _entries(block: str) -> list[tuple[str, str]]:
    _, *parts = _KEY.split(dedent(block.expandtabs(2)))
    return list(zip(parts[::2], parts[1::2], strict=True))


def _read_table(block: str) -> dict[str, Any]:
    return {key: _read_value(key.lower(), text) for key, text in _entries(block)}


def _read_value(key: str, text: str) -> Any:
    if key in _TEXTS:
        return _read_text(text)
    first_line, _, below = text.partition("\n")
    is_below = not first_line.strip() or first_line.lstrip().startswith("# ")
    if is_below and key in _LISTS_OF_TEXTS:
        before, *items = _ITEM.split(dedent(_COMMENT_LINE.sub("", below)))
        if items and not before.strip():
            return list(filter(None, map(_read_text, items)))
    if (is_below or text.lstrip().startswith(_YAML_OPENERS)) and (value := _as_yaml(text)) is not None:
        return value
    written = _as_written(text)
    commented = _COMMENT_AFTER_WORD.fullmatch(written)  # as in `true # for now`
    return commented[1] if commented else written


def _read_text(text: str) -> str:
    if text.lstrip().startswith(_YAML_OPENERS) and isinstance(value := _as_yaml(text), str):
        return value.strip()
    return _as_written(text)


def _as_yaml(text: str) -> Any:
    table = load_yaml(f"value: {text}")
    return table["value"] if isinstance(table, dict) and len(table) == 1 else None


def _as_written(text: str) -> str:
    first_line, _, below = text.partition("\n")
    written = " ".join(f"{first_line} {_COMMENT_LINE.sub('', below)}".split())
    if _ALIAS.fullmatch(written):
        raise InvalidInput("its front matter uses a YAML alias; write the value out")
    return written
