"""Results for backends that call through Celery alone, in the format of Celery's Redis backend."""

from collections.abc import Callable

from pydantic_core import to_json

from recallq.errors import Conflict, RecallqError
from recallq.results import Selection
from recallq.store.script import Script

_WITHDRAWN = Conflict("a memory of this scope was forgotten after the turn; send the turn again")


def _encode(task_id: str, result: object) -> bytes:
    status = "SUCCESS"
    if isinstance(result, RecallqError):
        status = "FAILURE"
        result = {
            "exc_module": "recallq.errors",
            "exc_type": type(result).__name__,
            "exc_message": result.args,
        }
    return to_json({"task_id": task_id, "status": status, "result": result, "traceback": None})


class CeleryResults:
    def __init__(self, script: Script) -> None:
        self._script = script

    def send(self, task_id: str, result: int | RecallqError) -> None:
        self._script("celery_results.reply", [_encode(task_id, result)], task_id=task_id)

    def send_selection(self, task_id: str, scope: str, read: Callable[[], Selection]) -> None:
        """Read again until no forget has come between the read and the reply."""
        while True:
            stamp = self._script("celery_results.stamp", scope=scope).decode()
            replies = [_encode(task_id, read()), _encode(task_id, _WITHDRAWN)]
            if self._script("celery_results.reply", replies, task_id=task_id, scope=scope, stamp=stamp):
                return
