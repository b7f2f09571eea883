"""Whether this processor and runtime give the logits that the first worker of the same precision gave."""

import json

from recallq.errors import ModelError
from recallq.store import Store
from worker.models.reranker import Reranker

TOLERANCE = 0.1

_PAIRS = [
    ("Where should we eat tonight?", "The user is vegetarian and likes Indian food."),
    ("Where should we eat tonight?", "The user's car is due for a service in March."),
    ("Kdy má moje sestra narozeniny?", "The user's sister Eva was born on 4 May."),
    ("Erinnere mich morgen an den Zahnarzt", "set-reminder\nCreates a reminder for a given day and time."),
    ("thanks!", "The user works night shifts at a hospital."),
]


def reference_name(reranker: Reranker) -> str:
    """int8 differs from fp32 by more than the tolerance, so it has a reference of its own."""
    return reranker.spec.fingerprint + (":int8" if reranker.precision == "int8" else "")


def logit_drift(store: Store, reranker: Reranker) -> float:
    """The largest difference from the recorded logits. The first caller records its own."""
    logits = [score for score in reranker.score(_PAIRS) if isinstance(score, float)]
    if len(logits) < len(_PAIRS):
        raise ModelError(
            f"{reranker.spec.source} gives no finite logit for plain sentences; check its files."
        )
    recorded = json.loads(store.audit.reference_logits(reference_name(reranker), json.dumps(logits)))
    return float(max(abs(ours - theirs) for ours, theirs in zip(logits, recorded, strict=True)))
