"""Format 1 cut passages from base64 too. The upgrade has such documents cut again."""

import base64
import json
import random

import numpy as np
import pytest

from recallq.requests import Search
from recallq.store.leases import Lease
from recallq.waiting import for_search
from tests.store.test_upgrade import WRITTEN
from tests.support.job_steps import SteppedWorker
from worker.jobs.embedding import Pace, embed_slice

IMAGE = random.Random(0).randbytes(1600)
PROSE = "The island is 2 m long."


def store_in_format_1(server, text):
    """One document, with its whole text as one passage."""
    script = server.redis.register_script(WRITTEN["script"])

    def old(operation, *raw, **args):
        return script(args=["recallq", operation, json.dumps(args), *raw])

    record, memories = f'd{0:016}{{"id":"note"}}', [{"id": "note", "document": True}]
    old("remember", record, text, scope="ann", memories=memories, queue="bulk", fresh_epoch="e", max_pinned=1)
    fence = {"queue": "r:0:bulk", "token": "t"}
    [[epoch, version, *_]] = old("claim_memories", **fence, bytes=1, window=1)
    cut = "0" * 16 + json.dumps({"start": 0, "end": len(text), "headings": [], "text": text})
    item = {"epoch": epoch.decode(), "version": version.decode(), "first": 0}
    old("save_passages", np.full(384, 0.05, "<f2").tobytes(), **fence, **item, digests=["0" * 16], cuts=[cut])


@pytest.mark.parametrize(
    "image",
    [
        "(data:image/png;base64," + base64.b64encode(IMAGE[:60]).decode() + ")",
        base64.encodebytes(IMAGE).decode(),
        "",
    ],
    ids=["data URL", "wrapped", "none"],
)
def test_only_a_document_with_base64_is_cut_again_and_then_none_is_returned(client, server, lite, image):
    store_in_format_1(server, f"{PROSE}\n\n{image}".strip())
    searcher = SteppedWorker(client, lite, "search")
    assert client.store.memories.unembedded("ann")[0] == bool(image)
    while embed_slice(client.store, lease := Lease("bulk", "0"), lite.embedder, Pace(1)):
        client.store.leases.release(lease)
    result = for_search(client.store, "ann", Search(query="island")).result(meanwhile=searcher.step)
    assert ([passage.text for passage in result.passages], result.warnings) == ([PROSE], [])
