import time

from recallq import Fact
from recallq.store.leases import Lease
from tests.store.steps import embed_all
from worker import holding


def test_a_slice_whose_passes_stall_goes_to_another_worker(client, monkeypatch):
    store, holder = client.store, holding.Holder(client.store.leases)
    monkeypatch.setattr(holding, "_STALLED_SECONDS", 0)
    client.remember("alice", [Fact(text="slow")])
    with holder.holding(Lease("embed", "0")) as lease:
        store.vectors.claim(lease, 1000, 1000)
        holder.renew(advanced_at=time.monotonic() + 60)
        assert embed_all(store) == []
        holder.renew(advanced_at=0)
        assert embed_all(store) == ["slow"]
