"""Folders laid out as the Stem models are, made from the small models, whose weights can always be had.

They take the same paths through the code as the real ones. Their scores say nothing of Stem's quality.
"""

import hashlib
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import onnx
import tomli_w
from onnx import TensorProto, helper, numpy_helper

import worker
from worker.models.files import prepare, resolve
from worker.models.hub import download
from worker.models.specs import EmbedderSpec, RerankerSpec

PROFILES = Path(worker.__file__).parent / "profiles"


def built_in_specs(name):
    """The embedder and reranker of a built-in profile."""
    profile = tomllib.loads((PROFILES / f"{name}.toml").read_text())
    return EmbedderSpec(**profile["embedder"]), RerankerSpec(**profile["reranker"])


def make_stem_folders(root: Path) -> tuple[Path, Path]:
    """The embedder's folder and the reranker's. Folders already under `root` are kept."""
    embedder, reranker = root / "stem-embedder", root / "stem-reranker"
    if not embedder.exists():
        _write_embedder(embedder, np.eye(384))
    if not reranker.exists():
        _write_reranker(reranker)
    return embedder, reranker


def make_stem_profile(root: Path) -> Path:
    """The `stem` profile, pointed at those folders and with its thresholds tied to their reranker."""
    profile = tomllib.loads((PROFILES / "stem.toml").read_text())
    for role, folder in zip(("embedder", "reranker"), make_stem_folders(root), strict=True):
        profile[role].pop("commit", None)
        profile[role]["source"] = str(folder)
        profile[role]["files"] = {name: _sha256(folder / name) for name in profile[role].get("files", {})}
    profile["calibration"]["reranker"] = resolve(RerankerSpec(**profile["reranker"])).fingerprint
    path = root / "stem-layouts.toml"
    path.write_text(tomli_w.dumps(profile))
    return path


def make_embedder(root: Path, width: int) -> dict:
    """The `[embedder]` table of a model of another width: `lite`'s vectors, projected at random."""
    folder = root / f"embedder-{width}"
    if not folder.exists():
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=[max(384, width)] * 2)).Q
        _write_embedder(folder, rotation[:384, :width])
    return {"source": str(folder), "weights": "model.onnx", "pooling": "graph"}


def quantize_like_stem(model: onnx.ModelProto, target: Path) -> None:
    """Dynamic int8 with the settings on the reranker's card."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # The quantizer can only scale a plain matrix by channel.
    stacks = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) > 2}
    quantize_dynamic(
        model,
        target,
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=True,
        nodes_to_exclude=[node.name for node in model.graph.node if stacks.intersection(node.input)],
        extra_options={"WeightSymmetric": True, "MatMulConstBOnly": True},
    )


def _write_embedder(folder, projection):
    """`model.onnx` and `model.onnx.data`: ids and a mask go in, pooled unit `embeddings` come out."""
    model = _lite_graph(built_in_specs("lite")[0], folder, positions=1024)
    graph, node = model.graph, helper.make_node
    constants = {"zero": np.array(0), "middle": np.array([1]), "projection": projection.astype(np.float32)}
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    del graph.input[2], graph.output[0]
    graph.node.insert(0, node("Mul", ["input_ids", "zero"], ["token_type_ids"]))
    graph.node.extend(
        [
            node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
            node("Unsqueeze", ["mask", "middle"], ["mask_row"]),
            node("MatMul", ["mask_row", "output"], ["sum_row"]),
            node("Squeeze", ["sum_row", "middle"], ["sum"]),
            node("MatMul", ["sum", "projection"], ["projected"]),
            node("LpNormalization", ["projected"], ["embeddings"]),
        ]
    )
    shape = ["batch", projection.shape[1]]
    graph.output.append(helper.make_tensor_value_info("embeddings", TensorProto.FLOAT, shape))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")


def _write_reranker(folder):
    """`onnx/model_quantized.onnx`, with a manifest of the five inference files."""
    model = _lite_graph(built_in_specs("lite")[1], folder, positions=8192)
    model.graph.node[-1].output[0] = model.graph.output[0].name = "logits"
    (folder / "onnx").mkdir()
    quantize_like_stem(model, folder / "onnx/model_quantized.onnx")
    hashes = {str(path.relative_to(folder)): _sha256(path) for path in sorted(folder.rglob("*.*"))}
    (folder / "stem-model.json").write_text(json.dumps({"files": hashes}))


def _lite_graph(spec, folder, positions):
    """Copy a model's small files, and load its graph with the positions repeated up to Stem's limit."""
    folder.mkdir(parents=True)
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        shutil.copyfile(download(spec.source, spec.commit, name), folder / name)
    model = onnx.load(prepare(spec).graph)
    table = next(tensor for tensor in model.graph.initializer if tensor.dims == [512, 384])
    longer = np.resize(numpy_helper.to_array(table), (positions, 384))
    table.CopyFrom(numpy_helper.from_array(longer, table.name))
    return model


def _sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
