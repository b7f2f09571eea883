"""Documents through the client, Redis and real workers."""

from datetime import UTC, datetime, timedelta

import pytest

from recallq import Document, Fact
from recallq.store.leases import Lease
from tests.support.checks import assert_vectors_are_fresh
from tests.support.rig import wait_until
from tests.support.samples import BACKUP, RUNBOOK, filler
from worker.jobs.embedding import Pace, embed_slice
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.profiles.loader import load_profile


def manual(sections):
    return "\n\n".join(f"# Žurnál {n}\n\n{fact.text}{' ' * 500}" for n, fact in enumerate(filler(sections)))


def test_a_search_returns_passages_at_their_exact_offsets(deployment):
    client = deployment.client
    document = Document(
        id="d", title="Notes", text=f"{manual(70)}\n\n{RUNBOOK.text}", tags=["ops"], metadata={"v": 1}
    )
    client.remember("alice", [document, Fact(text="Take a backup before a database migration.")])
    client.wait_embedded("alice")
    assert_vectors_are_fresh(client)
    for rerank in (True, False):
        result = client.search("alice", BACKUP, rerank=rerank, limit=3, explain=True)
        best = result.passages[0]
        assert "verified backup" in best.text
        assert best.text == document.text[best.start : best.end]
        assert (best.document_id, best.headings, best.tags, best.metadata) == (
            "d",
            ("Migrations",),
            ("ops",),
            {"v": 1},
        )
        assert (result.status, result.pairs_scored > 0) == ("complete", rerank)
        assert [one.score for one in result.passages] == sorted(
            (one.score for one in result.passages), reverse=True
        )
        assert len(result.explain) > len(result.passages)
    assert client.search("alice", BACKUP, tags=["other"]).passages == []
    assert client.search("bob", BACKUP).passages == []


@pytest.mark.parametrize("how", ["forget", "erase", "expire", "edit"])
def test_a_document_that_is_gone_leaves_no_passage(deployment, how):
    client = deployment.client
    client.remember(
        "alice", [RUNBOOK, Document(id="other", text="The office plants are watered on Mondays.")]
    )
    client.wait_embedded("alice")
    assert client.search("alice", BACKUP).passages[0].document_id == "runbook"
    if how == "forget":
        client.forget("alice", ["runbook"])
    elif how == "erase":
        client.erase("alice")
    elif how == "expire":
        client.remember(
            "alice", [RUNBOOK.model_copy(update={"expires_at": datetime.now(UTC) - timedelta(days=1)})]
        )
    else:
        client.remember("alice", [Document(id="runbook", text="Migrations are forbidden.")])
    assert not any("backup" in one.text for one in client.search("alice", BACKUP).passages)
    wait_until(
        lambda: "verified backup" not in str(deployment.server.dump()),
        timeout=60 if how in ("expire", "edit") else 0,
    )


class Counting(Embedder):
    texts = 0

    def embed_passages(self, texts, deadline=None):
        self.texts += len(texts)
        return super().embed_passages(texts, deadline)


@pytest.fixture(scope="module")
def embedder():
    return Counting(load_profile("lite").embedder, Lanes())


def work_one_slice(client, embedder, queue="embed"):
    lease = Lease(queue, "0")
    worked = embed_slice(client.store, lease, embedder, Pace(1))
    client.store.leases.release(lease)
    return worked


def passages_embedded(client, embedder):
    before = embedder.texts
    while work_one_slice(client, embedder):
        pass
    client.wait_embedded("alice", timeout=0)
    return embedder.texts - before


def test_an_edit_embeds_only_the_passages_that_changed(client, embedder):
    text = manual(80)
    client.remember("alice", [Document(id="d", text=text)])
    assert passages_embedded(client, embedder) == 80
    client.remember("alice", [Document(id="d", text=text.replace("in 1003", "long ago"))])
    client.remember("alice", [Document(id="d", text=text.replace("in 1004", "lately"))])
    assert passages_embedded(client, embedder) == 1
    client.remember("alice", [Document(id="d", text=text.replace("in 1004", "lately"), tags=["new"])])
    assert passages_embedded(client, embedder) == 0


def test_the_largest_document_is_bulk_work_in_slices_that_let_others_pass(client, embedder):
    client.remember(
        "alice", [Document(id="huge", text=("A sentence of some words. " * 700_000)[: 16 * 2**20])]
    )
    assert not work_one_slice(client, embedder, "embed")
    assert work_one_slice(client, embedder, "bulk")
    client.remember("alice", [Fact(text="small")], bulk=True)
    for _ in range(2):
        work_one_slice(client, embedder, "bulk")
    assert client.store.memories.unembedded("alice") == (1, 0)
