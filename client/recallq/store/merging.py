"""What `remember` and `update` make of the memories that are stored already."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recallq import limits
from recallq.errors import InvalidInput, UnknownMemory
from recallq.fields import composed
from recallq.memories import Document, Fact, Memory, Skill, id_from_text
from recallq.store.draft import Draft
from recallq.store.records import CLASSES, defaults_of

_OF_RESULTS = {"scope", "score", "relevance"}  # A memory from a selection can be remembered again.
NO_SUCCESSOR = "(nothing)"  # as `replaced_by`, of a fact that is retired with nothing in its place

_KEPT_BY_ANY_WRITE = {"pinned", "sensitive"}
_KEPT_BY_A_REPEAT = _KEPT_BY_ANY_WRITE | {"tags", "metadata", "examples", "expires_at", "replaced_by"}


class Given(NamedTuple):
    """A checked memory, the fields that its caller named, and the ids under which it may be stored."""

    memory: Memory
    named: set[str]
    ids: list[str]
    place: str  # how an error refers to it
    own_id: bool = True  # False if the id only follows from the text


def check(memories: Sequence[Memory]) -> list[Given]:
    given, size = [], 0
    for position, memory in enumerate(memories):
        given.append(_checked(memory, f"memories.{position}."))
        if (
            size := size + len(given[-1].memory.model_dump_json(exclude_defaults=True).encode())
        ) > limits.BATCH_BYTES:
            raise InvalidInput(f"memories: one call is over the limit of {limits.BATCH_BYTES:,} bytes")
    if sum(len(_replaces(one.memory)) for one in given) > limits.BATCH:
        raise InvalidInput(f"replaces: one call is over the limit of {limits.BATCH:,} ids")
    return given


def _checked(memory: Memory, place: str) -> Given:
    """Check it again, since `model_copy` checks nothing. A subclass's own fields go into `metadata`."""
    defaults = defaults_of(memory.kind)
    own = type(memory).model_fields.keys() - defaults.keys()
    fields = {
        name: value
        for name, value in vars(memory).items()
        if name not in own and (name in memory.model_fields_set or value != defaults.get(name))
    }
    if extra := (own - _OF_RESULTS) | set(memory.model_extra or ()):
        try:
            fields["metadata"] = memory.model_dump(mode="json", include=extra) | memory.metadata
        except ValueError:
            raise InvalidInput(
                f"{place}metadata: a subclass's own fields go there, so must be JSON"
            ) from None
    try:
        checked = CLASSES[memory.kind](**fields)
    except InvalidInput as error:
        raise InvalidInput(f"{place}{error}") from None
    own_id = "id" in memory.model_fields_set or checked.id != checked.default_id()
    return Given(checked, set(fields), _possible_ids(checked), place, own_id)


def _possible_ids(memory: Memory) -> list[str]:
    """Its id first. A default id also stands for those that other Unicode forms of its text have had."""
    if isinstance(memory, Skill):
        source = memory.name
    else:
        source = memory.text if isinstance(memory, Fact) else f"{memory.title}\0{memory.text}"
    if source.isascii() or memory.id != memory.default_id():
        return [memory.id]
    forms = [source, composed(source), unicodedata.normalize("NFD", source)]
    return [memory.id, *(forms if isinstance(memory, Skill) else map(id_from_text, forms))]


def _replaces(memory: Memory) -> tuple[str, ...]:
    return memory.replaces if isinstance(memory, Fact) else ()


def remember(draft: Draft, given: Sequence[Given]) -> list[str]:
    """Returns the ids under which the memories are stored."""
    draft.load(memory_id for one in given for memory_id in (*one.ids, *_replaces(one.memory)))
    stored = []
    for one in given:
        memory_id, edited = _place(draft, one)
        old = draft.get(memory_id)
        draft.put(one.memory.model_copy(update={**_kept(draft, old, one), "id": memory_id}))
        stored.append(one._replace(ids=[memory_id]))
        if not old and any(fact.sensitive for fact in edited):
            _change(draft, memory_id, sensitive=True)
    _retire(draft, stored)
    return [one.ids[0] for one in stored]


def _place(draft: Draft, given: Given) -> tuple[str, list[Fact]]:
    """The id to store it under, and the facts that once had this text, and were then edited.

    Such a fact keeps the id of its first text, and a repeat of that text must not undo the edit.
    """
    new, edited = given.memory, []
    memory_id = next(filter(draft.get, given.ids), new.id)
    if isinstance(new, Fact) and not given.own_id:
        while isinstance(old := draft.get(memory_id), Fact) and not _same_text(old, new):
            edited.append(old)
            memory_id = id_from_text(memory_id + composed(new.text))
    return memory_id, edited


def _same_text(old: Fact, new: Fact) -> bool:
    return composed(old.text) == composed(new.text)


def _kept(draft: Draft, old: Memory | None, given: Given) -> dict[str, Any]:
    """The stored fields that a write leaves as they are."""
    new = given.memory
    kept: dict[str, Any] = {"created_at": old.created_at} if old and not new.created_at else {}
    if isinstance(old, Fact) and isinstance(new, Fact):
        is_repeat = _same_text(old, new)
        names = (_KEPT_BY_A_REPEAT if is_repeat else _KEPT_BY_ANY_WRITE) - given.named
        kept |= {name: getattr(old, name) for name in names}
        # Said again, and with its successor gone, it would otherwise be stored and never served.
        if kept.get("replaced_by") and not draft.get(kept["replaced_by"]):
            del kept["replaced_by"]
        # An extractor fills in every field. Without an id of the caller's own, it cannot mean this fact.
        if is_repeat and old.sensitive and new.id == new.default_id():
            kept["sensitive"] = True
    return kept


def update(draft: Draft, memory_id: str, changes: Mapping[str, Any]) -> None:
    draft.load([memory_id])
    if not (old := draft.stored_whole(memory_id)):
        raise UnknownMemory("id: the scope has no such memory; `remember` creates one")
    for name in ("id", "kind", "updated_at"):
        if changes.get(name, getattr(old, name)) != getattr(old, name):
            raise InvalidInput(f"{name}: cannot be changed")
    if not all(isinstance(name, str) for name in changes):
        raise InvalidInput("the names of the fields must be strings")
    new = type(old)(**vars(old) | dict(changes))
    draft.put(new.model_copy(update={"created_at": new.created_at or old.created_at}))
    unchecked = NO_SUCCESSOR, getattr(old, "replaced_by", None)
    if isinstance(new, Fact) and new.replaced_by and new.replaced_by not in unchecked:
        _required_fact(draft, new.replaced_by, "replaced_by")
    _retire(draft, [Given(new, set(changes), [memory_id], "")])


def _retire(draft: Draft, given: Sequence[Given]) -> None:
    """Act on `replaces` once all the memories are in the draft, so that their order does not matter."""
    retired, heirs = [], defaultdict(list)
    for one in given:
        [successor] = one.ids
        olds = [
            _required_fact(draft, memory_id, f"{one.place}replaces.{position}")
            for position, memory_id in enumerate(_replaces(one.memory))
        ]
        live = [old for old in olds if not old.replaced_by]
        if not ("sensitive" in one.named and one.own_id):
            for old in live:
                heirs[old.id].append(successor)
        # A retired fact that takes the place of a live one holds again, as when someone moves back.
        if "replaced_by" not in one.named and live:
            _change(draft, successor, replaced_by=None)
        retired += [(old.id, successor) for old in olds]
    for memory_id, successor in retired:
        _change(draft, memory_id, replaced_by=successor)
    _refuse_circles(draft)
    _pass_on_sensitive(draft, heirs)


def _pass_on_sensitive(draft: Draft, heirs: dict[str, list[str]]) -> None:
    """From each sensitive fact to its heirs, and to theirs: a new dose is as private as the old one."""
    sensitive = [memory_id for memory_id in heirs if getattr(draft.get(memory_id), "sensitive", False)]
    while sensitive:
        for heir in heirs.pop(sensitive.pop(), ()):
            _change(draft, heir, sensitive=True)
            sensitive.append(heir)


def _required_fact(draft: Draft, memory_id: str, field: str) -> Fact:
    found = draft.get(memory_id)
    if not isinstance(found, Fact):
        cause = (
            f"is the id of a {found.kind}, not of a fact" if found else "the scope has no fact with that id"
        )
        raise InvalidInput(f"{field}: {cause}")
    return found


def _change(draft: Draft, memory_id: str, **fields: object) -> None:
    if isinstance(fact := draft.get(memory_id), Fact):
        draft.put(fact.model_copy(update=fields))


def _refuse_circles(draft: Draft) -> None:
    ends_well: set[str] = set()
    for memory in draft.written.values():
        path: set[str] = set()
        link: Fact | Skill | Document | None = memory
        while isinstance(link, Fact) and link.replaced_by and link.id not in ends_well:
            if link.id in path:
                raise InvalidInput(
                    "replaces: the facts would replace each other in a circle, and none would hold"
                )
            path.add(link.id)
            link = draft.get(link.replaced_by)
        ends_well |= path
