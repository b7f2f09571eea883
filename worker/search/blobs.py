"""Files that a document holds as base64, such as a pasted image. They are in no passage."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# Without a `data:` before it, anything shorter may be a key or a token that someone will look for.
_SHORTEST_BARE = 2048

_RUN = "[A-Za-z0-9+/]"
# Mail and PEM wrap it in lines of 64 or 76 characters. The last, shorter one shows by what follows it.
_REST = rf"""{_RUN}*+(?:\r?\n{_RUN}{{60,}}+)*+(?:\r?\n{_RUN}*+(?=[=)>"']))?=*+[)>"']?"""
_CONTINUED = re.compile(_REST)
_BLOB = re.compile(
    rf"""(?:^\[[^\]\n]{{1,80}}\]: *)?[(<"']?data:[\w/+.;=-]{{0,120}};base64,(?P<labelled>){_REST}"""
    rf"|(?<!{_RUN}){_RUN}{{60}}{_REST}",
    re.MULTILINE,
)


def find_blobs(text: str, *, continued: bool = False) -> Iterator[Span]:
    """Each blob, with the brackets around it. `continued` says that the text starts inside one."""
    start = 0
    if continued and (rest := _CONTINUED.match(text)):
        yield rest.span()
        start = rest.end()
    for match in _BLOB.finditer(text, start):
        if match["labelled"] is not None or _is_bare_blob(match[0]):
            yield match.span()


def _is_bare_blob(run: str) -> bool:
    """Checksums and gene sequences use the same letters, but in one case."""
    return len(run) >= _SHORTEST_BARE and run not in (run.lower(), run.upper())
