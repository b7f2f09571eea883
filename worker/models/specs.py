"""What a profile says of a model: where its files are, and how text is fed to it."""

import hashlib
import json
import operator
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from recallq.fields import Record

TOKENIZER = "tokenizer.json"
CONFIG = "config.json"
TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("must name a file inside the model's folder or repository")
    return name


FileName = Annotated[str, AfterValidator(_inside)]
Sha256 = Annotated[str, Field(pattern=r"^([0-9a-f]{64})?$")]
TokenLimit = Annotated[int, Field(ge=8)]
TokenPooling = Literal["mean", "cls", "max", "lasttoken"]
Pooling = Literal[TokenPooling, "graph"]
# What a graph that is built from a checkpoint gives.
Output = Literal["tokens", "first_token", "logit"]

# The Stem reranker's fingerprint was first taken with three more files, which are never read. Calibrations
# and deployments know it by that one.
_FIRST_FINGERPRINTS = {"1234d205c33c": "c10adea6b9e9"}


class Step(Record):
    """One of a sentence-transformers model's modules after its pooling, and the folder that holds it."""

    kind: Literal["Dense", "LayerNorm", "Normalize"]
    folder: FileName

    @property
    def files(self) -> list[str]:
        return (
            []
            if self.kind == "Normalize"
            else [f"{self.folder}/{CONFIG}", f"{self.folder}/model.safetensors"]
        )


class ModelSpec(Record):
    """A Hub repository, or a folder if `source` is an absolute path. An empty hash is not pinned yet.

    Resolving takes `pooling` and `steps` from the model's own files, if those say.
    With "graph" pooling, the graph's output is the vector or the logit.
    """

    POOLED_OUTPUTS: ClassVar[tuple[str, ...]]

    source: str = Field(min_length=1)
    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    weights: FileName = Field(pattern=r"\.(onnx|safetensors)$")
    files: dict[FileName, Sha256] = Field(default_factory=dict)
    steps: tuple[Step, ...] = Field(default=(), exclude_if=operator.not_)

    @property
    def is_folder(self) -> bool:
        return Path(self.source).is_absolute()

    @property
    def is_checkpoint(self) -> bool:
        """Whether the graph has to be built, because only weights were published."""
        return self.weights.endswith(".safetensors")

    @property
    def needed_files(self) -> list[str]:
        """The files that are read, apart from a published graph's external weights."""
        own = [TOKENIZER, CONFIG, self.weights] if self.is_checkpoint else [TOKENIZER, self.weights]
        return own + [name for step in self.steps for name in step.files]

    @property
    def hashes(self) -> dict[str, str]:
        return dict.fromkeys(self.needed_files, "") | self.files

    @property
    def fingerprint(self) -> str:
        """Names what the model computes, wherever its files lie. It is final once the spec is resolved."""
        settings = self.model_dump(exclude={"source", "commit", "files", "manifest"})
        digest = hashlib.sha256(json.dumps([self.hashes, settings], sort_keys=True).encode()).hexdigest()[:12]
        return _FIRST_FINGERPRINTS.get(digest, digest)


class EmbedderSpec(ModelSpec):
    """Limits count the prefix and special tokens."""

    POOLED_OUTPUTS = ("embeddings", "sentence_embedding")

    query_prefix: str = ""
    passage_prefix: str = ""
    max_query_tokens: TokenLimit = 128
    max_passage_tokens: TokenLimit = 256
    pooling: Pooling = "mean"


class RerankerSpec(ModelSpec):
    """`manifest` names a file, published with the model, in which every file's hash must appear."""

    POOLED_OUTPUTS = ("logits", "scores")

    max_tokens: TokenLimit = 512
    manifest: FileName | None = None
    pooling: Pooling = Field(default="graph", exclude_if=lambda pooling: pooling == "graph")
