"""The inspector: a page that shows what is remembered, and why a turn chose what it did."""

from worker.inspector.files import InspectorFiles

__all__ = ["InspectorFiles"]
