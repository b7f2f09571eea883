"""The totals of an import."""

from collections import Counter
from dataclasses import dataclass, field

from worker.transfer.imports.rows import BadRow
from worker.transfer.imports.storing import Erased, Stored

_MOST_LISTED = 1000


@dataclass
class Report:
    imported: int = 0
    expired: int = 0
    bad: int = 0
    by_scope: Counter[str] = field(default_factory=Counter)
    erased: dict[str, int] = field(default_factory=dict)  # all the rows of each scope that was erased
    first_bad_rows: list[BadRow] = field(default_factory=list)

    def add(self, outcome: Stored | BadRow | Erased) -> None:
        if isinstance(outcome, Stored):
            self.imported += outcome.rows
            self.expired += outcome.expired
            self.by_scope[outcome.scope] += outcome.rows
        elif isinstance(outcome, Erased):
            stored_before = self.by_scope.pop(outcome.scope, 0)
            self.imported -= stored_before
            self.erased[outcome.scope] = stored_before + outcome.rows
        else:
            self.bad += outcome.rows
            if len(self.first_bad_rows) < _MOST_LISTED:
                self.first_bad_rows.append(outcome)

    def as_json(self) -> dict[str, object]:
        bad_rows = [{"place": row.place, "cause": row.cause, "rows": row.rows} for row in self.first_bad_rows]
        return {"imported": self.imported, "bad": self.bad, "bad_rows": bad_rows, "erased": self.erased}
