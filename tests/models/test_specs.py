import pytest
from pydantic import ValidationError

from worker.models.specs import EmbedderSpec

FILES = {"model.onnx": "a" * 64, "tokenizer.json": "b" * 64}


def spec(**changes):
    return EmbedderSpec(**{"source": "owner/name", "weights": "model.onnx", "files": FILES} | changes)


@pytest.mark.parametrize(
    "change",
    [
        {"query_prefix": "query: "},
        {"passage_prefix": "passage: "},
        {"pooling": "cls"},
        {"max_query_tokens": 64},
        {"max_passage_tokens": 64},
        {"files": FILES | {"model.onnx": "c" * 64}},
        {"files": FILES | {"model.onnx.data": "c" * 64}},
    ],
)
def test_whatever_changes_vectors_changes_the_revision(change):
    assert spec(**change).fingerprint != spec().fingerprint


def test_the_revision_does_not_depend_on_where_files_lie():
    moved = spec(source="/srv/models/name", commit="1" * 40, files=dict(reversed(FILES.items())))
    assert moved.fingerprint == spec().fingerprint


@pytest.mark.parametrize(
    "change",
    [
        {"weights": "pytorch_model.bin"},
        {"weights": "../model.onnx"},
        {"files": {"/elsewhere/vocab.txt": ""}},
        {"files": {"model.onnx": "abc"}},
        {"commit": "main"},
        {"max_query_tokens": 0},
    ],
)
def test_a_malformed_spec_is_refused_by_field(change):
    with pytest.raises(ValidationError, match=next(iter(change))):
        spec(**change)
