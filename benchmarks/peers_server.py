"""The peers, in their own environment. Each line of stdin is a job; each answer is every peer's seconds.

They run the `lite` models on all the cores they may use, with texts sorted by length to save padding.
The time covers tokenising and inference, and nothing else.
"""

import json
import os
import shutil
import sys
import time
import tomllib
from functools import cache
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
import torch
from fastembed import TextEmbedding
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer

LITE = tomllib.loads((Path(__file__).parents[1] / "worker/profiles/lite.toml").read_text())
CORES, CACHE = int(sys.argv[1]), Path(sys.argv[2])
BATCH = 32  # The default of sentence-transformers.
PAIRS_A_BATCH = 8  # Faster than a whole shortlist at once, which is padded more.
INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


@cache
def rerankers():
    spec = LITE["reranker"]
    model = CrossEncoder(spec["source"], revision=spec["commit"], device="cpu")
    tokenizer = Tokenizer.from_file(
        hf_hub_download(spec["source"], "tokenizer.json", revision=spec["commit"])
    )
    tokenizer.enable_padding()
    tokenizer.enable_truncation(spec["max_tokens"])
    fp32, int8 = map(open_session, export(model.model, CACHE / spec["commit"]))

    def in_batches(session, size):
        def score(pairs):
            logits = np.empty(len(pairs))
            order = np.argsort([len(query) + len(text) for query, text in pairs])
            for start in range(0, len(pairs), size):
                batch = order[start : start + size]
                rows = tokenizer.encode_batch([tuple(pairs[n]) for n in batch])
                feed = {
                    name: np.array([getattr(row, field) for row in rows]) for name, field in INPUTS.items()
                }
                logits[batch] = session.run(None, feed)[0][:, 0]
            return logits

        return score

    peers = {
        "sentence-transformers": lambda pairs: model.predict(
            pairs, batch_size=PAIRS_A_BATCH, activation_fn=torch.nn.Identity()
        ),
        "batched ONNX fp32": in_batches(fp32, PAIRS_A_BATCH),
        "batched ONNX int8": in_batches(int8, PAIRS_A_BATCH),
        "sequential ONNX int8": in_batches(int8, 1),
    }
    sample = [("Who keeps bees?", "Mirka keeps two beehives behind the workshop."), ("Hi", "It rains.")]
    return agreeing(peers, sample, tolerance=lambda name: 1.0 if "int8" in name else 1e-3)


def export(model, folder):
    fp32, int8 = folder / "fp32.onnx", folder / "int8.onnx"
    if not int8.exists():
        folder.mkdir(parents=True, exist_ok=True)
        sample = {name: torch.ones((2, 9), dtype=torch.int64) for name in INPUTS}
        axes = {name: {0: "batch", 1: "tokens"} for name in INPUTS}
        names = {"input_names": list(INPUTS), "output_names": ["logits"], "dynamic_axes": axes}
        torch.onnx.export(model.eval(), (), fp32, kwargs=sample, opset_version=17, dynamo=False, **names)
        quantize_dynamic(fp32, int8, weight_type=QuantType.QInt8, per_channel=True, reduce_range=True)
    return fp32, int8


def open_session(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = CORES
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"])


@cache
def embedders():
    spec = LITE["embedder"]
    model = SentenceTransformer(spec["source"], revision=spec["commit"], device="cpu")
    model.max_seq_length = spec["max_passage_tokens"]
    fast = TextEmbedding(spec["source"], threads=CORES, specific_model_path=str(fastembed_folder(spec)))
    peers = {
        "sentence-transformers": lambda texts: model.encode(texts, normalize_embeddings=True),
        "fastembed": lambda texts: list(fast.embed(sorted(texts, key=len), batch_size=BATCH)),
    }
    return agreeing(peers, ["It rains.", "Mirka keeps two beehives. " * 60], tolerance=lambda _: 1e-3)


def fastembed_folder(spec):
    """The model's published ONNX graph, laid out for fastembed with the same token limit as the others."""
    folder = CACHE / "fastembed"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("onnx/model.onnx", "config.json", "tokenizer.json", "special_tokens_map.json"):
        if not (target := folder / Path(name).name).exists():
            shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), target)
    settings = {"model_max_length": spec["max_passage_tokens"], "pad_token": "[PAD]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def agreeing(peers, sample, tolerance):
    """Warm the peers up, and check that they all do the same job."""
    expected = peers["sentence-transformers"](sample)
    for name, peer in peers.items():
        np.testing.assert_allclose(peer(sample), expected, atol=tolerance(name), err_msg=name)
    return peers


def timed(peer, items):
    started = time.perf_counter()
    peer(items)
    seconds = time.perf_counter() - started
    wait_until_idle()
    return seconds


def wait_until_idle():
    """A peer's threads spin for a while after its work, which would slow whoever is timed next."""
    while True:
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return


if __name__ == "__main__":
    torch.set_num_threads(CORES)
    answers, sys.stdout = sys.stdout, sys.stderr  # The libraries print.
    for line in sys.stdin:
        job, items = json.loads(line)
        peers = {"rerank": rerankers, "embed": embedders}[job]()
        wait_until_idle()
        print(
            json.dumps({name: timed(peer, items) for name, peer in peers.items()}), file=answers, flush=True
        )
