"""What a profile says of a model: where its files are, and how text is fed to it."""

import hashlib
import json
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from recallq.fields import Record

TOKENIZER = "tokenizer.json"
CONFIG = "config.json"


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("must name a file inside the model's folder or repository")
    return name


FileName = Annotated[str, AfterValidator(_inside)]
Sha256 = Annotated[str, Field(pattern=r"^([0-9a-f]{64})?$")]
TokenLimit = Annotated[int, Field(ge=8)]


class ModelSpec(Record):
    """A Hub repository, or a folder if `source` is an absolute path. An empty hash is not pinned yet."""

    source: str = Field(min_length=1)
    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    weights: FileName = Field(pattern=r"\.(onnx|safetensors)$")
    files: dict[FileName, Sha256] = Field(default_factory=dict)

    @property
    def is_folder(self) -> bool:
        return Path(self.source).is_absolute()

    @property
    def is_checkpoint(self) -> bool:
        """Whether the graph has to be built, because only weights were published."""
        return self.weights.endswith(".safetensors")

    @property
    def hashes(self) -> dict[str, str]:
        """`files`, with those that every model of this kind needs."""
        implied = [TOKENIZER, CONFIG, self.weights] if self.is_checkpoint else [TOKENIZER, self.weights]
        return dict.fromkeys(implied, "") | self.files

    @property
    def fingerprint(self) -> str:
        """Names what the model computes, wherever its files lie. It is final once the spec is resolved."""
        settings = self.model_dump(exclude={"source", "commit", "files", "manifest"})
        return hashlib.sha256(json.dumps([self.hashes, settings], sort_keys=True).encode()).hexdigest()[:12]


class EmbedderSpec(ModelSpec):
    """Limits count the prefix and special tokens. With "graph" pooling, the graph's output is the vector."""

    query_prefix: str = ""
    passage_prefix: str = ""
    max_query_tokens: TokenLimit = 128
    max_passage_tokens: TokenLimit = 256
    pooling: Literal["mean", "cls", "graph"] = "mean"


class RerankerSpec(ModelSpec):
    """`manifest` names a file, published with the model, in which every file's hash must appear."""

    max_tokens: TokenLimit = 512
    manifest: FileName | None = None
