"""The benchmarks. docs/benchmarks.md gives their methods and figures."""

import os

# As `recallq` sets it, for the parts that run in this process. NumPy reads it when it is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
