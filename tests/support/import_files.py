"""Write a file and read it back as rows."""

import json

from worker.transfer.imports import BadRow, Row, read_all


def read(path, content=None, scope="alice", **options):
    """The good rows, and the bad ones as "name:line: cause"."""
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = list(read_all([path], scope, **options))
    bad = [
        f"{row.place}: {row.cause}".removeprefix(f"{path.parent}/") for row in rows if isinstance(row, BadRow)
    ]
    return [row for row in rows if isinstance(row, Row)], bad


def memories(path, content=None, **options):
    good, bad = read(path, content, **options)
    assert bad == []
    return [row.memory for row in good]


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
