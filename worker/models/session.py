"""A loaded graph, and one pass through it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnxruntime import RunOptions

from recallq.errors import ModelError
from worker.models.files import ModelFiles
from worker.models.lanes import Lanes
from worker.models.providers import FAILURES, load
from worker.models.specs import TOKEN_OUTPUTS
from worker.models.tokens import TokenRow

Floats = NDArray[np.float32]
Precision = Literal["int8", "fp32", "published"]

_INPUTS = ("input_ids", "token_type_ids", "attention_mask")
_POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda states: states.sum(0) / len(states),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(0),
    "lasttoken": lambda states: states[-1],
}
# Attention's memory grows with the square of the length. Past the first of these lengths it is handed back
# after the pass, and past the second a process runs one pass at a time.
_LONG_TOKENS = 512
_VERY_LONG_TOKENS = 1024


class Session:
    """A model's graph, its pooling and the steps after that: rows of tokens in, a vector for each out."""

    def __init__(self, files: ModelFiles[Any], lanes: Lanes, precision: Precision) -> None:
        self.precision = precision
        # Whether padding costs nothing but in attention.
        self.packed = precision != "published" and lanes.provider == "cpu"
        self._source, self._long_pass = files.spec.source, lanes.long_pass
        self._session = load(files.built(precision) if self.packed else files.graph, lanes.provider)
        shapes = {node.name: node.shape for node in self._session.get_inputs()}
        if unknown := shapes.keys() - set(_INPUTS):
            raise ModelError(
                f"{self._source} takes {', '.join(sorted(unknown))}, which cannot be fed. "
                f"Export it with no inputs but {', '.join(_INPUTS)}."
            )
        self._inputs = {name: _INPUTS.index(name) for name in shapes}
        names = [node.name for node in self._session.get_outputs()]
        self._pooling = files.spec.pooling
        outputs = files.spec.POOLED_OUTPUTS if self._pooling == "graph" else TOKEN_OUTPUTS
        self._output = next((name for name in outputs if name in names), names[0])
        self._steps = files.steps and load(files.steps, "cpu")
        # Whether rows may share a pass. They may not if a row's neighbours would move its result.
        self.batchable = (
            not files.quantized and "attention_mask" in shapes and shapes["attention_mask"][:1] != [1]
        )

    def run(self, rows: Sequence[TokenRow], options: RunOptions, length: int = 0) -> Floats:
        """One pass, with the rows padded to `length`, or to the longest of them."""
        length = length or max(len(row.ids) for row in rows)
        ids, types, mask = arrays = np.zeros((3, len(rows), length), np.int64)
        for n, row in enumerate(rows):
            end = len(row.ids)
            ids[n, :end], types[n, :end], mask[n, :end] = row.ids, row.types, 1
        if length > _LONG_TOKENS:
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        feed = {name: arrays[n] for name, n in self._inputs.items()}
        try:
            with self._long_pass if length > _VERY_LONG_TOKENS else nullcontext():
                [output] = self._session.run([self._output], feed, options)
            pooled = self._pool(np.asarray(output, np.float32), rows)
            return self._steps.run(None, {"pooled": pooled}, options)[0] if self._steps else pooled
        except FAILURES as error:
            raise ModelError(
                f"{self._source} failed on {len(rows)} x {length} tokens: {error}. "
                "Check that the profile's token limits and tokenizer are this model's."
            ) from error

    def _pool(self, output: Floats, rows: Sequence[TokenRow]) -> Floats:
        if (output.ndim == 3) == (self._pooling == "graph"):
            raise ModelError(
                f'{self._source} gives an output of shape {output.shape}, which pooling = "{self._pooling}" '
                'cannot use. Set "graph" for a vector a text, and "mean" or "cls" for a vector a token. '
                "If the model has a modules.json, put that and its folders beside the tokenizer."
            )
        if self._pooling == "graph":
            return output.reshape(len(rows), -1)
        pool = _POOLINGS[self._pooling]
        with np.errstate(all="ignore"):
            return np.array([pool(states[: len(row.ids)]) for states, row in zip(output, rows, strict=True)])
