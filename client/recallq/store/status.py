"""The status of the whole deployment."""

from typing import Annotated

from pydantic import BeforeValidator

from recallq.fields import Record
from recallq.store.audit import Audit
from recallq.store.revisions import State
from recallq.store.script import Script
from recallq.store.wakeups import Queue
from recallq.store.workers import Report


class Backlog(Record):
    backlog: int
    oldest_seconds: float


class JobTotals(Record):
    """All the turns, or all the searches, that have ever finished."""

    finished: dict[str, int]  # by final status
    within: dict[int, int]  # milliseconds -> how many took no longer
    pairs: int
    milliseconds: int
    latencies: Annotated[list[int], BeforeValidator(str.split)]  # of the latest, in milliseconds


class DeploymentStatus(Record):
    state: State
    workers: dict[str, Report]
    queues: dict[Queue, Backlog]
    jobs: dict[Queue, JobTotals]
    audit: Audit
    scopes: int
    memories: int
    documents: int
    document_bytes: int
    embeddings: int  # how many times a memory has been embedded
    embedded: dict[str, int]  # by generation
    parked: dict[str, int]  # by generation


def read_status(script: Script) -> DeploymentStatus:
    return DeploymentStatus.model_validate_json(script("status.status"))
