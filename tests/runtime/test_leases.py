import time

from recallq import Fact
from recallq.store.leases import Lease
from tests.support.store_steps import embed_all
from worker.runtime import leases


def test_a_slice_whose_passes_stall_goes_to_another_worker(client, monkeypatch):
    store, holder = client.store, leases.LeaseKeeper(client.store.leases)
    monkeypatch.setattr(leases, "_STALLED_SECONDS", 0)
    client.remember("alice", [Fact(text="slow")])
    with holder.holding(Lease("embed", "0")) as lease:
        store.vectors.claim(lease, 1000, 1000)
        holder.renew(advanced_at=time.monotonic() + 60)
        assert embed_all(store) == []
        holder.renew(advanced_at=0)
        assert embed_all(store) == ["slow"]
