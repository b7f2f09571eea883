"""The peers, in their own environment. Each line of stdin is a request, and gets one line in answer.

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
BATCH_SIZES = {"rerank": (1, 4, 8, 16, 48), "embed": (4, 12, 32)}
INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

batch_sizes = {}  # by job and peer


@cache
def rerankers():
    spec = LITE["reranker"]
    model = CrossEncoder(spec["source"], revision=spec["commit"], device="cpu")
    tokenizer = tokenizer_of(spec, spec["max_tokens"])
    fp32 = export(model.model, CACHE / spec["commit"] / "fp32.onnx")

    def logits(output, _):
        return output[:, 0]

    peers = {
        "sentence-transformers": lambda pairs, size: model.predict(
            pairs, batch_size=size, activation_fn=torch.nn.Identity()
        ),
        "batched ONNX fp32": in_batches(fp32, tokenizer, logits),
        "batched ONNX int8": in_batches(quantized(fp32), tokenizer, logits),
    }
    sample = [("Who keeps bees?", "Mirka keeps two beehives behind the workshop."), ("Hi", "It rains.")]
    return agreeing(peers, sample, tolerance=lambda name: 1.0 if "int8" in name else 1e-3)


def export(model, path):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        sample = {name: torch.ones((2, 9), dtype=torch.int64) for name in INPUTS}
        axes = {name: {0: "batch", 1: "tokens"} for name in INPUTS}
        names = {"input_names": list(INPUTS), "output_names": ["logits"], "dynamic_axes": axes}
        torch.onnx.export(model.eval(), (), path, kwargs=sample, opset_version=17, dynamo=False, **names)
    return path


def quantized(fp32):
    if not (int8 := fp32.with_name("int8.onnx")).exists():
        quantize_dynamic(fp32, int8, weight_type=QuantType.QInt8, per_channel=True, reduce_range=True)
    return int8


def tokenizer_of(spec, max_tokens):
    path = hf_hub_download(spec["source"], "tokenizer.json", revision=spec["commit"])
    tokenizer = Tokenizer.from_file(path)
    tokenizer.enable_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer


def in_batches(graph, tokenizer, finish):
    """A peer that runs a graph on texts or pairs. `finish` takes a batch's output and its mask."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = CORES
    session = ort.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def run(items, size):
        order = np.argsort([len(item) if isinstance(item, str) else sum(map(len, item)) for item in items])
        results = []
        for start in range(0, len(items), size):
            rows = tokenizer.encode_batch([items[n] for n in order[start : start + size]])
            feed = {name: np.array([getattr(row, field) for row in rows]) for name, field in INPUTS.items()}
            results.append(finish(session.run(None, feed)[0], feed["attention_mask"]))
        return np.concatenate(results)[np.argsort(order)]

    return run


@cache
def embedders():
    spec = LITE["embedder"]
    model = SentenceTransformer(spec["source"], revision=spec["commit"], device="cpu")
    model.max_seq_length = spec["max_passage_tokens"]
    folder = fastembed_folder(spec)
    fast = TextEmbedding(spec["source"], threads=CORES, specific_model_path=str(folder))
    tokenizer = tokenizer_of(spec, spec["max_passage_tokens"])

    def mean_vectors(output, mask):
        sums = (mask[:, None].astype(np.float32) @ output)[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    peers = {
        "sentence-transformers": lambda texts, size: model.encode(
            texts, batch_size=size, normalize_embeddings=True
        ),
        "fastembed": lambda texts, size: list(fast.embed(sorted(texts, key=len), batch_size=size)),
        "batched ONNX int8": in_batches(quantized(folder / "model.onnx"), tokenizer, mean_vectors),
    }
    sample = ["It rains.", "Mirka keeps two beehives. " * 60]
    return agreeing(peers, sample, tolerance=lambda name: 0.05 if "int8" in name else 1e-3)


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
    expected = peers["sentence-transformers"](sample, 2)
    for name, peer in peers.items():
        np.testing.assert_allclose(peer(sample, 2), expected, atol=tolerance(name), err_msg=name)
    return peers


def milliseconds(peer, size, samples):
    samples = [[item if isinstance(item, str) else tuple(item) for item in items] for items in samples]
    started = time.perf_counter()
    for items in samples:
        peer(items, size)
    took = 1000 * (time.perf_counter() - started)
    wait_until_idle()
    return took


def tune(job, name, peer, samples):
    milliseconds(peer, max(BATCH_SIZES[job]), samples[:1])  # The first pass of a shape allocates memory.
    batch_sizes[job, name] = min(BATCH_SIZES[job], key=lambda size: milliseconds(peer, size, samples))
    return batch_sizes[job, name]


def time_once(job, name, peer, items):
    return milliseconds(peer, batch_sizes[job, name], [items])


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
        action, job, items = json.loads(line)
        act = {"tune": tune, "time": time_once}[action]
        peers = {"rerank": rerankers, "embed": embedders}[job]()
        wait_until_idle()
        answer = {name: act(job, name, peer, items) for name, peer in peers.items()}
        print(json.dumps(answer), file=answers, flush=True)
