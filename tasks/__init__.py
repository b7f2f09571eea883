"""The Celery tasks. Importing this package registers them all."""

from tasks import calls as calls
from tasks import embedding as embedding
from tasks import turns as turns
