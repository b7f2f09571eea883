"""The Celery tasks, by the names that they are sent under."""

from tasks import calls, embedding, turns
from worker.runtime.app import Tasks

TASKS: Tasks = {
    "recallq.wake_embed": embedding.wake_embed,
    "recallq.wake_bulk": embedding.wake_embed,
    "recallq.wake_rerank": turns.wake_rerank,
    "recallq.wake_search": turns.wake_search,
    "recallq.remember": calls.remember,
    "recallq.update": calls.update,
    "recallq.forget": calls.forget,
    "recallq.erase": calls.erase,
    "recallq.get": calls.get,
    "recallq.memories": calls.memories,
    "recallq.count": calls.count,
    "recallq.select": calls.select,
    "recallq.search": calls.search,
    "recallq.duplicates": calls.duplicates,
}
