"""Record what sentence-transformers computes, for the tests that hold the built graphs to it.

Run it once, in the peers' environment: `.venv-peers/bin/python benchmarks/reference.py`.
"""

import json
import tomllib
from pathlib import Path

import sentence_transformers
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

ROOT = Path(__file__).parents[1]

TEXTS = [
    "Hi",
    "Mirka keeps two beehives behind the workshop.",
    "Na konci týždňa cestujem vlakom do Košíc.",
    "Bitte erinnere mich am Dienstag an die Zahnärztin.",
    "我想在周末学做饺子 🥟",
    "retry_upload() failed with ERR_CONN-42 at 03:17;\n\tsee https://example.org/a?b=1",
    "Before the frost we drain the pump, wrap the taps and bring the lemon tree inside. " * 5,
]
PAIRS = [
    ("Who looks after bees?", TEXTS[1]),
    ("Who looks after bees?", TEXTS[3]),
    ("Kam jedu o víkendu?", TEXTS[2]),
    ("why did the upload fail", TEXTS[5]),
    (TEXTS[4], "She is learning to fold dumplings."),
    ("How do we get the garden ready for winter?", TEXTS[6] * 3),
]


def record(profile: str) -> dict:
    specs = tomllib.loads((ROOT / f"worker/profiles/{profile}.toml").read_text())
    embedder = SentenceTransformer(specs["embedder"]["source"], revision=specs["embedder"]["commit"])
    reranker = CrossEncoder(specs["reranker"]["source"], revision=specs["reranker"]["commit"])
    return {
        "vectors": embedder.encode(TEXTS, normalize_embeddings=True).astype(float).round(5).tolist(),
        "logits": reranker.predict(PAIRS, activation_fn=torch.nn.Identity()).astype(float).round(5).tolist(),
    }


if __name__ == "__main__":
    reference = {"sentence_transformers": sentence_transformers.__version__, "texts": TEXTS, "pairs": PAIRS}
    reference |= {profile: record(profile) for profile in ("lite", "multilingual")}
    (ROOT / "tests/models/reference.json").write_text(json.dumps(reference, separators=(",", ":")) + "\n")
