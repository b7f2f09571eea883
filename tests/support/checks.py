"""Profiles to switch to, and the check that stored vectors equal a fresh embedding."""

import numpy as np
import tomli_w

from recallq import Document
from recallq.settings import Settings
from recallq.store.changes import Source
from worker.index.packing import unpack
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.profiles.loader import load_profile, resolve_models
from worker.search.passages import Cut, cut_document, embedded_text
from worker.selection.memory_index import texts_of
from worker.switching.recorded import profile_in


def variant_of_lite(path, **tables):
    """A profile that changes `lite`, with the calibration declared to fit so that nothing need be fitted."""
    tables = {"extends": "lite"} | tables
    path.write_text(tomli_w.dumps(tables))
    profile = resolve_models(load_profile(path))
    fitted_to = {"revision": profile.revision, "reranker": profile.reranker.fingerprint}
    path.write_text(tomli_w.dumps(tables | {"calibration": tables.get("calibration", {}) | fitted_to}))
    return path


def assert_vectors_are_fresh(client, slot=None):
    """Checks a revision, by default the active one, and returns how many vectors it holds."""
    store = client.store
    slot = slot or store.revisions.state().active
    embedder = Embedder(profile_in(store, slot).embedder, Lanes(precision=Settings.from_env().precision))
    memories = [memory for scope in client.scopes() for memory in client.memories(scope)]
    texts, packed, cuts = [], [], []
    for epoch, versions in store.revisions.sample(scopes=1000, limit=5000).items():
        source = Source(slot.generation, epoch)
        for stored in store.changes.memories(source, versions):
            texts += texts_of(stored.memory)
            packed.append(stored.vectors)
        for document in filter(None, store.changes.documents(source, versions).values()):
            cuts += (own := [Cut.model_validate_json(cut) for cut in document.cuts])
            texts += [embedded_text(document.fields.get("title", ""), cut, embedder) for cut in own]
            packed.append(document.vectors)
    assert len(packed) == len(memories), f"{len(packed)} of {len(memories)} memories have vectors"
    fresh_cuts = [cut for one in memories if isinstance(one, Document) for cut in cut_document(one, embedder)]
    assert sorted(cuts, key=repr) == sorted(fresh_cuts, key=repr), (
        "a document has other passages than its text"
    )
    np.testing.assert_allclose(
        unpack(b"".join(packed), embedder.width), embedder.embed_passages(texts), atol=1e-3
    )
    return len(texts)
