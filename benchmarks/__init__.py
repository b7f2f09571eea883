"""The benchmarks. docs/benchmarks.md gives their method and their figures."""
