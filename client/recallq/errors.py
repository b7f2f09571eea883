"""Every error that recallq raises on purpose. None of them quotes a memory, a message or a password."""


class RecallqError(Exception):
    """The base of all the others."""


class InvalidInput(RecallqError, ValueError):
    """A field is malformed or past its limit. Nothing was written."""


class Conflict(RecallqError):
    """The request contradicts what is stored, such as a turn id reused for other text."""


class UnknownTurn(RecallqError, LookupError):
    """The scope has no such turn, or its selection is no longer kept."""


class UnknownMemory(RecallqError, LookupError):
    """The scope has no memory with that id, or it has expired. Nothing was written."""


class Overloaded(RecallqError):
    """Too many turns or searches are waiting. Nothing was queued."""


class Unavailable(RecallqError):
    """Redis cannot be reached, is full, or is unfit to hold memories."""


class StoreError(RecallqError):
    """An operation failed inside Redis, at the file and line that it names. Trying again will not help."""


class NotEmbedded(RecallqError, TimeoutError):
    """Some memories still lack vectors, because time ran out or because they are parked."""


class ProfileError(RecallqError):
    """A profile is malformed, or does not fit its models or the deployment."""


class ModelError(RecallqError):
    """A model cannot be downloaded, verified, loaded or run."""
