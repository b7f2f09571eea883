"""Timing only: random int8 weights at the size of the Stem reranker, gte-multilingual-reranker-base.

It compares the lanes with the loop on the reranker's card: one pair after another, each on all the cores.
"""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Tokenizer

from benchmarks.bench import timed
from benchmarks.kernels import race, shortlists, speedup, typical
from benchmarks.report import table
from worker.evaluation.sets import index_scopes
from worker.models.embedder import Embedder
from worker.models.files import prepare
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.models.specs import RerankerSpec
from worker.profiles.loaded import Loaded
from worker.profiles.loader import load_profile
from worker.selection.pipeline import select

VOCABULARY, WIDTH, INNER, HEADS, LAYERS, POSITIONS = 250_048, 768, 3072, 12, 12, 8192
HEAD = WIDTH // HEADS
WITH_HISTORY = "Earlier messages from the user in this conversation:\n- {}\n- {}\n\nCurrent message: {}"


class RandomGte:
    """Rotary positions and a gated feed-forward, in the operators that export and quantization leave."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: object, outputs: int = 1, **attributes: object):
        inputs = tuple(x if isinstance(x, str) else self.constant(x) for x in inputs)
        names = [f"{kind}_{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value: object) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def dense(self, x: str, rows: int, columns: int) -> str:
        x, scale, zero = self.op("DynamicQuantizeLinear", x, outputs=3)
        matrix = self.random.integers(-64, 65, (rows, columns), np.int8)
        x = self.op("Cast", self.op("MatMulInteger", x, matrix, zero, np.zeros(columns, np.int8)), to=1)
        x = self.op("Mul", x, self.op("Mul", scale, np.full(columns, 0.02 / rows**0.5)))
        return self.op("Add", x, self.random.normal(0, 0.02, columns))

    def normalise(self, x: str) -> str:
        return self.op("LayerNormalization", x, np.ones(WIDTH), np.zeros(WIDTH))

    def rotate(self, x: str, cos: str, sin: str) -> str:
        low, high = self.op("Split", x, axis=-1, outputs=2)
        turned = self.op("Concat", self.op("Neg", high), low, axis=-1)
        return self.op("Add", self.op("Mul", x, cos), self.op("Mul", turned, sin))

    def layer(self, x: str, padding: str, *rotation: str) -> str:
        parts = self.op("Split", self.dense(x, WIDTH, 3 * WIDTH), axis=-1, outputs=3)
        queries, keys, values = (self.op("Reshape", part, [0, 0, HEADS, HEAD]) for part in parts)
        queries = self.op("Transpose", self.rotate(queries, *rotation), perm=[0, 2, 1, 3])
        keys = self.op("Transpose", self.rotate(keys, *rotation), perm=[0, 2, 3, 1])
        scores = self.op("Add", self.op("Mul", self.op("MatMul", queries, keys), HEAD**-0.5), padding)
        mixed = self.op("MatMul", self.op("Softmax", scores), self.op("Transpose", values, perm=[0, 2, 1, 3]))
        mixed = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
        x = self.normalise(self.op("Add", x, self.dense(mixed, WIDTH, WIDTH)))
        up, gate = self.op("Split", self.dense(x, WIDTH, 2 * INNER), axis=-1, outputs=2)
        erf = self.op("Add", self.op("Erf", self.op("Div", gate, 2**0.5)), 1.0)
        gelu = self.op("Mul", self.op("Mul", gate, erf), 0.5)
        return self.normalise(self.op("Add", x, self.dense(self.op("Mul", gelu, up), INNER, WIDTH)))

    def model(self) -> onnx.ModelProto:
        words = self.op("Gather", self.random.integers(0, 256, (VOCABULARY, WIDTH), np.uint8), "input_ids")
        x = self.normalise(self.op("DequantizeLinear", words, 0.01, np.uint8(128)))
        angles = np.arange(POSITIONS)[:, None, None] * np.tile(20_000.0 ** -np.arange(0, 1, 2 / HEAD), 2)
        count = self.op("Shape", "input_ids", start=1)
        rotation = [self.op("Slice", wave(angles), [0], count) for wave in (np.cos, np.sin)]
        padding = self.op("Unsqueeze", self.op("Log", self.op("Cast", "attention_mask", to=1)), [1, 2])
        for _ in range(LAYERS):
            x = self.layer(x, padding, *rotation)
        pooled = self.op("Tanh", self.dense(self.op("Gather", x, 0, axis=1), WIDTH, WIDTH))
        logits = helper.make_tensor_value_info(self.dense(pooled, WIDTH, 1), TensorProto.FLOAT, ["batch", 1])
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
            for name in ("input_ids", "attention_mask")
        ]
        graph = helper.make_graph(self.nodes, "random-gte", inputs, [logits], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def sequential_loop(folder: Path, cores: int):
    options = SessionOptions()
    options.intra_op_num_threads = cores
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it would slow the lanes' turn.
    session = InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()

    def score(pairs: list[tuple[str, str]]) -> list[float]:
        rows = (np.array([tokenizer.encode(pair, padding=None, truncation=None).ids]) for pair in pairs)
        feeds = ({"input_ids": ids, "attention_mask": np.ones_like(ids)} for ids in rows)
        return [session.run(None, feed)[0].item() for feed in feeds]

    return score


@contextmanager
def random_reranker(lanes):
    """Yields the reranker and its folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(RandomGte().model(), folder / "model.onnx")
        # The multilingual reranker has the same vocabulary, XLM-R's.
        shutil.copyfile(prepare(load_profile("multilingual").reranker).tokenizer, folder / "tokenizer.json")
        yield Reranker(RerankerSpec(source=name, weights="model.onnx", max_tokens=POSITIONS), lanes), folder


def with_and_without(screen, profile, labelled):
    """A screen reads no logit, so it skips the same pairs whatever the reranker's weights are."""
    lanes, ways = Lanes(), {"without a screen": None, "with it": screen}
    with random_reranker(lanes) as (reranker, _):
        selector = Loaded(profile, Embedder(profile.embedder, lanes), reranker).selector
        rounds = [
            [timed(select, turn, {turn.scope: scope.index}, selector, None, each) for each in ways.values()]
            for scope in index_scopes(labelled, selector.embedder)
            for turn in scope.turns
        ]
    return {
        f"A turn at Stem's size, {way}": f"{mean(took for took, _ in own):,.0f} ms, "
        f"{mean(outcome.pairs_scored for _, (outcome, _) in own):.1f} pairs, over {len(own)} turns"
        for way, own in zip(ways, zip(*rounds, strict=True), strict=True)
    }


def run(data):
    lanes, count = Lanes(), 1 + data.sized(2)
    lists, earlier = shortlists(data, 2 * count), data.messages(2)
    turns = {
        "24 pairs": lists[:count],
        "24 pairs with history": [
            [(WITH_HISTORY.format(*earlier, query), text) for query, text in pairs] for pairs in lists[count:]
        ],
        "44 pairs": [facts + more[:20] for facts, more in zip(lists[:count], lists[count:], strict=True)],
    }
    with random_reranker(lanes) as (reranker, folder):
        loop, rows = sequential_loop(folder, lanes.count), []
        assert reranker.score(lists[0][:4]) == loop(lists[0][:4])
        for turn, jobs in turns.items():
            rounds = race({"recallq": reranker.score}, lambda pairs: {"loop": timed(loop, pairs)[0]}, jobs)
            rows.append(
                {
                    "Turn": turn,
                    f"ms on {lanes.count} cores": typical(rounds, "recallq"),
                    "Against the card's sequential loop": f"{speedup(rounds, 'recallq', 'loop'):.2f}x",
                    "Turns a second for each core": 1000 / typical(rounds, "recallq") / lanes.count,
                }
            )
    table("Every pair scored, without the embedder.", rows)
