"""The Celery app and the worker process: its broker, leases, models and start-up checks."""
