"""The Celery tasks. Each one claims work, calls `worker`, and records the outcome."""
