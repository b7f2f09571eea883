"""Where the front matter of a Markdown file lies."""

import re

from recallq import limits

_LONGEST = 256 * limits.KIB
# Its first line, comments aside, holds a key. That tells it from text between two horizontal rules.
_FRONT_MATTER = re.compile(
    r"\ufeff?\s*+---[ \t]*+\r?\n"
    r"((?:[ \t]*+(?:#[^\n]*+)?\r?\n)*+[^\n:]{1,80}:.*?)"
    r"\n---[ \t]*+\r?$\n?",
    re.DOTALL | re.MULTILINE,
)


def split_front_matter(text: str) -> tuple[str, str]:
    """The lines between the two `---`, if there are any, and the rest of the text."""
    match = _FRONT_MATTER.match(text, 0, _LONGEST)
    return (match[1], text[match.end() :]) if match else ("", text)
