"""Results for backends that call through Celery alone, in the format of Celery's Redis backend."""

from collections.abc import Callable, Sequence

from pydantic_core import to_json

from recallq.errors import Conflict, RecallqError
from recallq.store.script import Script

_WITHDRAWN = Conflict("a memory of one of its scopes was forgotten after the call; send the call again")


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
        self._script("celery_results.reply", [_encode(task_id, result)], task_id=task_id, scopes=[], stamp="")

    def send_text(self, task_id: str, scopes: Sequence[str], read: Callable[[], object]) -> None:
        """Send a result that quotes memories of these scopes. A forget in any of them withdraws it.

        It is read again until no forget has come between the read and the reply.
        """
        while True:
            stamp = self._script("celery_results.stamp", scopes=scopes).decode()
            replies = [_encode(task_id, read()), _encode(task_id, _WITHDRAWN)]
            if self._script("celery_results.reply", replies, task_id=task_id, scopes=scopes, stamp=stamp):
                return
