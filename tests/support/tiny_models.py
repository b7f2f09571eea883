"""Tiny checkpoints with seeded random weights, one for each architecture and kind of head that is built.

`.venv-peers/bin/python tests/support/tiny_models.py` records what sentence-transformers computes with them.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

REFERENCES = Path(__file__).parents[1] / "models"
WIDTH, WIDE, WORDS, POSITIONS = 32, 48, 30_522, 512
SQUARE = WIDTH, WIDTH

_SIZES = {"vocab_size": WORDS, "max_position_embeddings": POSITIONS, "pad_token_id": 0}
_BERT = _SIZES | {"hidden_size": WIDTH, "num_attention_heads": 2, "intermediate_size": WIDE}


def bert(prefix="", scale="weight", shift="bias"):
    config = _BERT | {"model_type": "bert", "num_hidden_layers": 2, "layer_norm_eps": 1e-12}
    tables = {"word": WORDS, "position": POSITIONS, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in tables.items()}
    norms = ["embeddings"]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            shapes |= _linear(f"{layer}.attention.{part}", *SQUARE)
        shapes |= _linear(f"{layer}.intermediate.dense", WIDE, WIDTH)
        shapes |= _linear(f"{layer}.output.dense", WIDTH, WIDE)
        norms += [f"{layer}.attention.output", f"{layer}.output"]
    shapes |= {f"{name}.LayerNorm.{part}": (WIDTH,) for name in norms for part in (scale, shift)}
    return config, {prefix + name: shape for name, shape in shapes.items()}


def distilbert(prefix=""):
    config = _SIZES | {"model_type": "distilbert", "activation": "gelu"}
    config |= {"dim": WIDTH, "hidden_dim": WIDE, "n_heads": 2, "n_layers": 2}
    shapes = {
        "embeddings.word_embeddings.weight": (WORDS, WIDTH),
        "embeddings.position_embeddings.weight": (POSITIONS, WIDTH),
    } | _linear("embeddings.LayerNorm", WIDTH)
    for layer in ("transformer.layer.0", "transformer.layer.1"):
        for part in ("q", "k", "v", "out"):
            shapes |= _linear(f"{layer}.attention.{part}_lin", *SQUARE)
        shapes |= _linear(f"{layer}.ffn.lin1", WIDE, WIDTH) | _linear(f"{layer}.ffn.lin2", WIDTH, WIDE)
        shapes |= _linear(f"{layer}.sa_layer_norm", WIDTH) | _linear(f"{layer}.output_layer_norm", WIDTH)
    return config, {prefix + name: shape for name, shape in shapes.items()}


def modernbert(prefix="", **settings):
    config = _BERT | {"model_type": "modernbert", "num_hidden_layers": 4, "local_attention": 8}
    config |= {
        "norm_eps": 1e-5,
        "bos_token_id": 101,
        "cls_token_id": 101,
        "eos_token_id": 102,
        "sep_token_id": 102,
    }
    shapes = {
        "embeddings.tok_embeddings": (WORDS, WIDTH),
        "embeddings.norm": (WIDTH,),
        "final_norm": (WIDTH,),
    }
    for n in range(4):
        parts = {"attn.Wqkv": (3 * WIDTH, WIDTH), "attn.Wo": SQUARE, "mlp_norm": (WIDTH,)}
        parts |= {"mlp.Wi": (2 * WIDE, WIDTH), "mlp.Wo": (WIDTH, WIDE)} | (
            {"attn_norm": (WIDTH,)} if n else {}
        )
        shapes |= {f"layers.{n}.{name}": shape for name, shape in parts.items()}
    return config | settings, {f"{prefix}{name}.weight": shape for name, shape in shapes.items()}


def pooling(**config):
    return "Pooling", {"word_embedding_dimension": WIDTH} | config, {}


def dense(outputs, inputs, activation, bias=True, **config):
    config |= {"in_features": inputs, "out_features": outputs, "bias": bias}
    shapes = _linear("linear", outputs, inputs) if bias else {"linear.weight": (outputs, inputs)}
    return "Dense", config | {"activation_function": f"torch.nn.{activation}"}, shapes


def classifier(model, architecture, shapes):
    return model[0] | {"architectures": [architecture], "id2label": {"0": "score"}}, model[1] | shapes


def _linear(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


NORMALIZE = "Normalize", {}, {}
LAYER_NORM = "LayerNorm", {"dimension": WIDTH}, _linear("norm", WIDTH)
_OLD_ROPE = {"global_attn_every_n_layers": 3, "global_rope_theta": 160_000.0, "local_rope_theta": 100.0}
_NEW_ROPE = {
    "layer_types": ["full_attention", "sliding_attention"] * 2,
    "rope_parameters": {
        "full_attention": {"rope_type": "default", "rope_theta": 160_000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
_MODERNBERT_HEAD = {"head.dense.weight": SQUARE, "head.norm.weight": (WIDTH,)} | _linear(
    "classifier", 1, WIDTH
)

# Each is a transformer, and then its modules.
EMBEDDERS = {
    "old-bert-cls": [bert("bert.", "gamma", "beta"), pooling(pooling_mode_cls_token=True), NORMALIZE],
    "bert-max-steps": [bert(), pooling(pooling_mode="max"), NORMALIZE, dense(*SQUARE, "ReLU"), LAYER_NORM],
    "distilbert-dense": [distilbert(), pooling(pooling_mode_mean_tokens=True), dense(8, WIDTH, "Tanh")],
    "modernbert-mean": [modernbert(**_OLD_ROPE), pooling(pooling_mode="mean")],
    "modernbert-last": [modernbert(**_NEW_ROPE), pooling(pooling_mode="lasttoken")],
}
RERANKERS = {
    "like-ettin": [
        modernbert(architectures=["ModernBertModel"], **_NEW_ROPE),
        pooling(pooling_mode="cls"),
        dense(*SQUARE, "GELU", bias=False),
        LAYER_NORM,
        dense(1, WIDTH, "Identity", module_output_name="scores"),
    ],
    **{
        f"modernbert-{mode}-classifier": [
            classifier(
                modernbert("model.", classifier_pooling=mode, **_OLD_ROPE),
                "ModernBertForSequenceClassification",
                _MODERNBERT_HEAD,
            )
        ]
        for mode in ("cls", "mean")
    },
    "distilbert-classifier": [
        classifier(
            distilbert("distilbert."),
            "DistilBertForSequenceClassification",
            _linear("pre_classifier", *SQUARE) | _linear("classifier", 1, WIDTH),
        )
    ],
}


def write(folder, tokenizer, transformer, *modules):
    """Lay a model out as sentence-transformers saves it, and return the start of its spec."""
    _write_module(folder, *transformer)
    shutil.copyfile(tokenizer, folder / "tokenizer.json")
    if modules:
        write_modules(folder, *modules)
    return {"source": str(folder), "weights": "model.safetensors"}


def write_modules(folder, *modules):
    listed = [("Transformer", "")]
    for n, (kind, config, shapes) in enumerate(modules, 1):
        listed.append((kind, f"{n}_{kind}"))
        _write_module(folder / f"{n}_{kind}", config, shapes)
    entries = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (kind, path) in enumerate(listed)
    ]
    (folder / "modules.json").write_text(json.dumps(entries))


def _write_module(folder, config, shapes):
    random = np.random.RandomState(len(shapes))  # Its numbers never change with NumPy's version.

    def tensor(name, shape):
        values = random.normal(size=shape) / (shape[-1] ** 0.5 if len(shape) == 2 else 4)
        return (values + (len(shape) == 1 and name.endswith(("weight", "gamma")))).astype(np.float32)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    if shapes:
        save_file({name: tensor(name, shape) for name, shape in shapes.items()}, folder / "model.safetensors")


def _record(root):
    import torch
    from huggingface_hub import hf_hub_download
    from sentence_transformers import CrossEncoder, SentenceTransformer

    tokenizer = hf_hub_download("cross-encoder/ms-marco-MiniLM-L6-v2", "tokenizer.json")
    inputs, results = json.loads((REFERENCES / "reference.json").read_text()), {}
    for name, model in (EMBEDDERS | RERANKERS).items():
        folder = root / name
        write(folder, tokenizer, *model)
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "pad_token": "[PAD]",
            "model_max_length": 512,
        }
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        if name in EMBEDDERS:
            result = SentenceTransformer(str(folder)).encode(inputs["texts"], normalize_embeddings=True)[
                :, :8
            ]
        else:
            (folder / "config_sentence_transformers.json").write_text('{"model_type": "CrossEncoder"}')
            if len(model) > 1:
                (folder / "sentence_bert_config.json").write_text(
                    '{"transformer_task": "feature-extraction"}'
                )
            result = CrossEncoder(str(folder)).predict(inputs["pairs"], activation_fn=torch.nn.Identity())
        results[name] = result.astype(float).round(5).tolist()
    (REFERENCES / "tiny_reference.json").write_text(json.dumps(results, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        _record(Path(root))
