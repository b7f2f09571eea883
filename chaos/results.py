"""What a turn or a search may serve, and what a turn may not miss."""

from chaos.violations import require
from recallq import Document, Fact, Skill
from recallq.results import SearchResult, SelectedFact, SelectedSkill, Selection

Memories = dict[str, Fact | Skill | Document]  # by id
Models = dict[str, Memories]  # of the scopes that the call named

_NOT_MODELLED = {"scope", "score", "relevance", "created_at", "updated_at"}


def check_turn(selection: Selection, before: Models, now: Models) -> int:
    """Returns how many memories it served."""
    served = [*selection.facts, *selection.skills]
    for memory in served:
        _check_served(memory, now)
    if selection.status == "complete" and not selection.warnings:
        due = {
            (scope, id)
            for scope, memories in before.items()
            for id, old in memories.items()
            if isinstance(old, Fact) and not old.replaced_by and now[scope].get(id) is old
        }
        seen = {(one.scope, one.id) for one in [*selection.explain, *selection.facts]}
        require(due <= seen, "turns", f"a turn silently missed {sorted(due - seen)}")
    return len(served)


def check_search(result: SearchResult, now: Models) -> int:
    """Returns how many results it served."""
    for memory in (served := [*result.facts, *result.skills]):
        _check_served(memory, now)
    for passage in result.passages:
        known = _known(passage.scope, passage.document_id, now)
        same = isinstance(known, Document) and known.text[passage.start : passage.end] == passage.text
        require(same, "forgotten", f"{passage.document_id} of {passage.scope} was served as it no longer is")
    return len(served) + len(result.passages)


def _check_served(served: SelectedFact | SelectedSkill, now: Models) -> None:
    known, name = _known(served.scope, served.id, now), f"{served.id} of {served.scope}"
    same = known and known.model_dump(exclude=_NOT_MODELLED) == served.model_dump(exclude=_NOT_MODELLED)
    require(same, "forgotten", f"{name} was served as it no longer is")
    require(not getattr(served, "replaced_by", None), "forgotten", f"{name} was served, though it is retired")


def _known(scope: str, id: str, now: Models) -> Fact | Skill | Document | None:
    require(scope in now, "forgotten", f"{id} was served from {scope}, which the call did not name")
    return now[scope].get(id)
