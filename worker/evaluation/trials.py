"""Labelled turns that the models have read once, so that any number of rules can be tried on them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from recallq.errors import ModelError
from worker.evaluation.figures import Judged
from worker.evaluation.sets import IndexedScope, LabelledSet, LabelledTurn, index_scopes
from worker.selection import by_logit, by_relevance
from worker.selection.judging import Judging, NoVector
from worker.selection.picking import FactPicker, pick_skills
from worker.selection.pipeline import measure
from worker.selection.rule import Kind, Rule
from worker.selection.selector import Selector

FOLDS = 5


class Trial(NamedTuple):
    """One kind of one labelled turn."""

    set_name: str
    fold: int
    turn: LabelledTurn
    kind: Kind
    shortlist: by_relevance.Measured | by_logit.Shortlist
    picker: FactPicker | None

    @property
    def needed(self) -> list[bool]:
        return [each.entry.id in getattr(self.turn, self.kind) for each in self.shortlist.candidates]

    def judge(self, rule: Rule) -> Judged:
        """What the workers would select under the rule."""
        candidates = self.shortlist.judge(rule)
        if self.picker:
            self.picker.pick(self.turn, rule.limit, ())
        else:
            pick_skills(candidates, self.turn, rule.limit, ())
        picked = [each.entry for each in candidates if each.fate == "selected"]
        return Judged(
            turn=self.turn,
            kind=self.kind,
            shortlisted=frozenset(each.entry.id for each in candidates),
            picked=frozenset(entry.id for entry in picked),
            sensitive=frozenset(entry.id for entry in picked if entry.sensitive),
            pairs=sum(each.pairs_scored for each in candidates),
        )


def trials_of(labelled: LabelledSet, selector: Selector, advance: Callable[[], None]) -> Iterator[Trial]:
    """Folds are by scope, or by turn if one scope has most turns. `advance` is called after each turn."""
    scopes: Sequence[IndexedScope] = list(index_scopes(labelled, selector.embedder))
    sizes = [len(scope.turns) for scope in scopes]
    by_scope = max(sizes, default=0) <= 2 / 3 * sum(sizes)
    for scope_number, scope in enumerate(scopes):
        for turn_number, turn in enumerate(scope.turns):
            try:
                shortlists = measure(Judging(turn, scope.index, selector, None), None)
            except NoVector:
                raise ModelError("The embedder gave NaN or zeros for a message.") from None
            fold = (scope_number if by_scope else turn_number) % FOLDS
            for kind, own in shortlists.items():
                if kind in turn.kinds:
                    picker = FactPicker(own.candidates, selector) if kind == "facts" else None
                    yield Trial(labelled.name, fold, turn, kind, own, picker)
            advance()
