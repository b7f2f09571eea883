"""A loaded graph, and one pass through it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import RunOptions

from recallq.errors import ModelError
from worker.models.files import ModelFiles
from worker.models.providers import FAILURES, Provider, load
from worker.models.tokens import TokenRow

_INPUTS = ("input_ids", "token_type_ids", "attention_mask")
# Attention's memory grows with the square of the length, so after a longer input it is handed back.
_LONG_TOKENS = 512


class Session:
    """A loaded graph, read at the first of `outputs` that it has, or else at its first output."""

    def __init__(self, files: ModelFiles[Any], provider: Provider, outputs: Sequence[str]) -> None:
        self._source = files.spec.source
        self._session = load(files.graph, provider)
        shapes = {node.name: node.shape for node in self._session.get_inputs()}
        if unknown := shapes.keys() - set(_INPUTS):
            raise ModelError(
                f"{self._source} takes {', '.join(sorted(unknown))}, which cannot be fed. "
                f"Export it with no inputs but {', '.join(_INPUTS)}."
            )
        self._inputs = list(shapes)
        names = [node.name for node in self._session.get_outputs()]
        self._output = next((name for name in outputs if name in names), names[0])
        # An int8 graph scales its activations by the batch's extremes, so neighbours would move the result.
        self.batchable = (
            not files.quantized and "attention_mask" in shapes and shapes["attention_mask"][:1] != [1]
        )

    def run(self, rows: Sequence[TokenRow], options: RunOptions, length: int = 0) -> NDArray[np.float32]:
        """One pass, with the rows padded to `length`, or to the longest of them."""
        length = length or max(len(row.ids) for row in rows)
        ids, types, mask = arrays = np.zeros((3, len(rows), length), np.int64)
        for n, row in enumerate(rows):
            end = len(row.ids)
            ids[n, :end], types[n, :end], mask[n, :end] = row.ids, row.types, 1
        if length > _LONG_TOKENS:
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        feed = {name: arrays[_INPUTS.index(name)] for name in self._inputs}
        try:
            [output] = self._session.run([self._output], feed, options)
        except FAILURES as error:
            raise ModelError(
                f"{self._source} failed on {len(rows)} x {length} tokens: {error}. "
                "Check that the profile's token limits and tokenizer are this model's."
            ) from error
        return np.asarray(output, np.float32)
