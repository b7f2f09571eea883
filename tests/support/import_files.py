"""Write a file and read it back as rows."""

from worker.transfer.imports import BadRow, Row, read_rows


def read(path, content=None, scope="alice", **options):
    """The good rows, and the bad ones as "name:line: cause"."""
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = list(read_rows(path, scope, **options))
    bad = [
        f"{row.place}: {row.cause}".removeprefix(f"{path.parent}/") for row in rows if isinstance(row, BadRow)
    ]
    return [row for row in rows if isinstance(row, Row)], bad


def memories(path, content=None, **options):
    good, bad = read(path, content, **options)
    assert bad == []
    return [row.memory for row in good]
