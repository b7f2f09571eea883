"""What a worker's parent hands to each of its children."""

import ctypes
from dataclasses import dataclass, field

import billiard

from recallq.settings import Settings
from recallq.store.revisions import Entry
from worker.runtime.names import WorkerName


class Shared(ctypes.Structure):
    """Lies in memory that the parent and its child both see."""

    listening: bool  # The parent is connected to the broker, so wake-ups reach the child.
    failed: bool  # The child has asked the parent to stop, and logged why.
    unfinished_starts: int  # children in a row that have not got as far as loading their models

    _fields_ = (("listening", ctypes.c_bool), ("failed", ctypes.c_bool), ("unfinished_starts", ctypes.c_int))


@dataclass(frozen=True)
class Launch:
    name: WorkerName
    settings: Settings
    starting: Entry  # the profile to record, if the deployment has none yet
    shared: Shared = field(default_factory=lambda: billiard.RawValue(Shared))
