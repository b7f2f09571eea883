"""Sends a draft to Redis, all or nothing. lua/staging.lua describes how."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic_core import to_json

from recallq import limits
from recallq.errors import Unavailable
from recallq.memories import Document, Fact, Memory
from recallq.store import edits, records
from recallq.store.draft import Draft
from recallq.store.script import Script
from recallq.store.wakeups import Queue

T = TypeVar("T")

# Redis runs one call at a time, so a turn may have to wait for a whole page.
_PAGE_STEPS = 250
_PAGE_BYTES = 512 * limits.KIB
_BYTES_A_MEMORY = 500  # what Redis needs beside its record
_DECIDE_SELECTION = ("sensitive", "manual", "replaced_by")


class _Entry(NamedTuple):
    """One memory that a write depends on or changes.

    `about` is what Lua reads: the `id`, and the `version` that was read, or "" for none. For a change also
    `changed`, `pinned`, `expires`, `stays_selected`, and for a document `text_bytes` and any `edit`.
    An entry with an `offset` is only a piece of the text of the document that follows.
    """

    about: dict[str, Any]
    raw: Sequence[bytes] = ()
    more_pinned: int = 0
    replaces_text: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, self.raw))

    @property
    def steps(self) -> int:
        return 1 + len(self.about.get("edit", {}).get("kept", ()))


class Commit(NamedTuple, Generic[T]):
    planned: T  # what `plan` returned
    draft: Draft
    epoch: str
    changed: int
    replaced: int  # memories that had other text under the same id


def write(
    script: Script, scope: str, plan: Callable[[Draft], T], queue: Queue, expected_epoch: str | None = None
) -> Commit[T]:
    """Let `plan` fill a draft, and store that. If what it read has changed meanwhile, it plans again."""
    token, may_hold_lock = secrets.token_hex(8), False
    try:
        while True:
            draft = Draft(script, scope, token)
            planned = plan(draft)
            entries = _entries(draft)
            for reply in _send(
                script, entries, queue, scope=scope, token=token, expected_epoch=expected_epoch
            ):
                may_hold_lock = not isinstance(reply, bytes)
            if isinstance(reply, bytes):
                changed = sum(bool(entry.raw) for entry in entries)
                replaced = sum(entry.replaces_text for entry in entries)
                return Commit(planned, draft, reply.decode(), changed, replaced)
    finally:
        if may_hold_lock:
            with suppress(Unavailable):  # The lock lapses by itself.
                script("staging.abandon", scope=scope, token=token)


def _send(script: Script, entries: list[_Entry], queue: Queue, **write: Any) -> Iterator[Any]:
    """Yields the reply to each page, up to one that asks for a new plan."""
    pages = list(_pages(chain.from_iterable(map(_in_pieces, entries))))
    sizes = [sum(entry.size + _BYTES_A_MEMORY for entry in page if entry.raw) for page in pages]
    changes = sum(bool(entry.raw) for entry in entries)
    more_pinned = sum(entry.more_pinned for entry in entries)
    for number, page in enumerate(pages, 1):
        described = to_json({"queue": queue, "entries": [entry.about for entry in page]})
        reply = script(
            "staging.write",
            [described, *(value for entry in page for value in entry.raw)],
            needs_room=True,
            once=True,
            **write,
            number=number,
            pages=len(pages),
            bytes_left=sum(sizes[number - 1 :]),
            changes=changes,
            more_pinned=more_pinned,
            max_pinned=limits.PINNED,
            fresh_epoch=secrets.token_hex(8),
        )
        yield reply
        if not reply:
            return
    while len(pages) > 1 and script("staging.apply_page", scope=write["scope"]):
        pass


def _in_pieces(entry: _Entry) -> Iterator[_Entry]:
    """A long document's text goes ahead of it, from its end, so that Redis allocates it once."""
    if entry.about.get("text_bytes", 0) <= _PAGE_BYTES:
        yield entry
        return
    record, text = entry.raw
    for offset in reversed(range(_PAGE_BYTES, len(text), _PAGE_BYTES)):
        about = {
            "id": entry.about["id"],
            "version": entry.about["version"],
            "changed": True,
            "offset": offset,
        }
        yield _Entry(about, (b"", text[offset : offset + _PAGE_BYTES]))
    yield entry._replace(raw=(record, text[:_PAGE_BYTES]))


def _pages(entries: Iterable[_Entry]) -> Iterator[list[_Entry]]:
    page: list[_Entry] = []
    steps = size = 0
    for entry in entries:
        if page and (steps + entry.steps > _PAGE_STEPS or size + entry.size > _PAGE_BYTES):
            yield page
            page, steps, size = [], 0, 0
        page.append(entry)
        steps, size = steps + entry.steps, size + entry.size
    yield page


def _entries(draft: Draft) -> list[_Entry]:
    """The changes in the order of writing, and then what was only read. None at all if nothing changes."""
    entries = [_entry(draft, memory_id) for memory_id in draft.written]
    if not any(entry.raw for entry in entries):
        return []
    return entries + [
        _Entry({"id": memory_id, "version": stored.version})
        for memory_id, stored in draft.stored.items()
        if stored and memory_id not in draft.written
    ]


def _entry(draft: Draft, memory_id: str) -> _Entry:
    """Gives the memory in the draft its times, and describes the change."""
    stored, old, new = draft.stored[memory_id], draft.stored_whole(memory_id), draft.written[memory_id]
    about: dict[str, Any] = {"id": memory_id, "version": stored.version if stored else ""}
    if old and _is_same(old, new):
        draft.put(old)
        return _Entry(about)
    updated_at = draft.now if old else new.updated_at or draft.now
    new = new.model_copy(update={"created_at": new.created_at or updated_at, "updated_at": updated_at})
    draft.put(new)
    about |= {"changed": True, "pinned": _is_pinned(new), "stays_selected": _stays_selected(old, new)}
    if new.expires_at:
        about["expires"] = int(new.expires_at.timestamp() * 1000)
    replaces_text = bool(old and _main_texts(old) != _main_texts(new))
    if replaces_text and isinstance(old, Document) and isinstance(new, Document):
        same_start = new.text[: edits.common_start(old.text, new.text)] if old.title == new.title else ""
        about["edit"] = {"kept": edits.kept_spans(old.text, new.text), "same_bytes": len(same_start.encode())}
    encoded = records.encode(new)
    if isinstance(new, Document):
        about["text_bytes"] = len(encoded.apart)
    return _Entry(about, encoded, _is_pinned(new) - _is_pinned(old), replaces_text)


def _is_same(old: Memory, new: Memory) -> bool:
    # Python takes 1, 1.0 and True for equal, and JSON does not.
    return old == new and old.created_at == new.created_at and to_json(old.metadata) == to_json(new.metadata)


def _main_texts(memory: Memory) -> list[str]:
    return [memory.text] if isinstance(memory, Fact) else records.embedded_texts(memory)


def _is_pinned(memory: Memory | None) -> bool:
    return isinstance(memory, Fact) and memory.pinned and not memory.replaced_by


def _stays_selected(old: Memory | None, new: Memory) -> bool:
    """Whether a turn that selected the old memory may serve the new one. A pinned fact is added anyway."""
    if not old or old.kind != new.kind or _main_texts(old) != _main_texts(new) or _is_pinned(new):
        return False
    return all(getattr(old, name, None) == getattr(new, name, None) for name in _DECIDE_SELECTION)
