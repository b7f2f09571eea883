"""The client of recallq: hand it memories and turns, get selections back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recallq.async_client import AsyncClient as AsyncClient
    from recallq.client import Client as Client
    from recallq.errors import Conflict as Conflict
    from recallq.errors import InvalidInput as InvalidInput
    from recallq.errors import NotEmbedded as NotEmbedded
    from recallq.errors import Overloaded as Overloaded
    from recallq.errors import RecallqError as RecallqError
    from recallq.errors import StoreError as StoreError
    from recallq.errors import Unavailable as Unavailable
    from recallq.errors import UnknownMemory as UnknownMemory
    from recallq.errors import UnknownTurn as UnknownTurn
    from recallq.memories import Document as Document
    from recallq.memories import Fact as Fact
    from recallq.memories import Memory as Memory
    from recallq.memories import Skill as Skill
    from recallq.results import Passage as Passage
    from recallq.results import SearchResult as SearchResult
    from recallq.results import Selection as Selection

# Names load at first use, so that the command line starts without Redis or pydantic.
_NAMES = {
    "async_client": "AsyncClient",
    "client": "Client",
    "errors": "Conflict InvalidInput NotEmbedded Overloaded RecallqError StoreError Unavailable "
    "UnknownMemory UnknownTurn",
    "memories": "Document Fact Memory Skill",
    "results": "Passage SearchResult Selection",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'recallq' has no attribute {name!r}")
        return getattr(import_module(f"recallq.{_MODULES[name]}"), name)
