"""Wake-ups: the Celery messages that tell a worker to claim the next work.

They are written in Celery's wire format, without Celery. So the client cannot pick up a backend's own
Celery app or `CELERY_*` variables, and its broker connection is as safe across threads and forks as any.
"""

import base64
import uuid
from contextlib import suppress
from typing import Literal

import redis
from pydantic_core import to_json

Queue = Literal["embed", "rerank", "search", "bulk"]

# A task drains its queue, so more than a few waiting wake-ups would add nothing.
MOST_WAITING = 8
_PUSH = """#!lua flags=allow-oom
if redis.call('LLEN', KEYS[1]) < tonumber(ARGV[1]) then redis.call('LPUSH', KEYS[1], ARGV[2]) end
"""
_NO_ARGUMENTS = base64.b64encode(b"[[], {}, {}]").decode()


def queue_name(prefix: str, queue: Queue) -> str:
    return f"{prefix}.{queue}"


class Wakeups:
    def __init__(self, broker: redis.Redis, prefix: str) -> None:
        self._push = broker.register_script(_PUSH)
        self._prefix = prefix

    def send(self, queue: Queue, *, unless_waiting: int = MOST_WAITING) -> None:
        """Never fails: the work is stored already, and a sweeper wakes what nobody claims."""
        with suppress(redis.RedisError):
            self._push(keys=[queue_name(self._prefix, queue)], args=[unless_waiting, self.message(queue)])

    def message(self, queue: Queue) -> bytes:
        name, task_id = queue_name(self._prefix, queue), str(uuid.uuid4())
        message = {
            "body": _NO_ARGUMENTS,
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"task": f"recallq.wake_{queue}", "id": task_id},
            "properties": {
                "body_encoding": "base64",
                "delivery_tag": task_id,
                "delivery_info": {"exchange": "", "routing_key": name},
            },
        }
        return to_json(message)
