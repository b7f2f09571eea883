"""Vectors as Redis keeps them: little-endian float16, half the size and ranking all but the same."""

import numpy as np

from worker.models.embedder import Vectors


def pack(vectors: Vectors) -> bytes:
    return vectors.astype("<f2").tobytes()


def unpack(packed: bytes, width: int) -> Vectors:
    return np.frombuffer(packed, "<f2").astype(np.float32).reshape(-1, width)
