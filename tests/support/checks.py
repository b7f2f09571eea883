"""Profiles to switch to, and the check that stored vectors equal a fresh embedding."""

import numpy as np
import tomli_w

from recallq import Document
from recallq.store.changes import Source
from worker.index.packing import unpack
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.profiles.loader import load_profile, resolve_models
from worker.search.passages import Cut, cut_document, embedded_text
from worker.selection.shortlist import texts_of
from worker.switching.recorded import active_profile


def variant_of_lite(path, **tables):
    """A profile that changes `lite`, with the calibration declared to fit so that nothing need be fitted."""
    tables = {"extends": "lite"} | tables
    path.write_text(tomli_w.dumps(tables))
    profile = resolve_models(load_profile(path))
    fitted_to = {"revision": profile.revision, "reranker": profile.reranker.fingerprint}
    path.write_text(tomli_w.dumps(tables | {"calibration": tables.get("calibration", {}) | fitted_to}))
    return path


def assert_vectors_are_fresh(client):
    store = client.store
    embedder = Embedder(active_profile(store).embedder, Lanes())
    generation = store.revisions.state().active.generation
    memories = [memory for scope in client.scopes() for memory in client.memories(scope)]
    texts, packed, cuts = [], [], []
    for epoch, versions in store.revisions.sample(scopes=1000, limit=5000).items():
        source = Source(generation, epoch)
        for stored in store.changes.memories(source, versions):
            texts += texts_of(stored.memory)
            packed.append(stored.vectors)
        for document in filter(None, store.changes.documents(source, versions).values()):
            cuts += (own := [Cut.model_validate_json(cut) for cut in document.cuts])
            texts += [embedded_text(document.fields.get("title", ""), cut, embedder) for cut in own]
            packed.append(document.vectors)
    assert len(packed) == len(memories)
    fresh_cuts = [cut for one in memories if isinstance(one, Document) for cut in cut_document(one, embedder)]
    assert sorted(cuts, key=repr) == sorted(fresh_cuts, key=repr)
    np.testing.assert_allclose(
        unpack(b"".join(packed), embedder.width), embedder.embed_passages(texts), atol=1e-3
    )
