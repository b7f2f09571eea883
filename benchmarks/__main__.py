"""`python -m benchmarks [NAME...]` runs the named benchmarks, or all, and prints their tables as Markdown."""

import argparse
import importlib
import time
from pathlib import Path

from benchmarks.data import Data

NAMES = (
    "quality",
    "turns",
    "kernels",
    "bulk",
    "precision",
    "screen",
    "search",
    "scopes",
    "neighbours",
    "interfaces",
    "stem_size",
    "passages",
    "scale",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--sets", type=Path, help="a folder with the public sets, which are then added")
parser.add_argument("--size", type=float, default=1, help="multiplies the inputs: 0.05 is a quick check")
parser.add_argument("--chart", type=Path, help="where `turns` draws recall against milliseconds")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")
if arguments.sets and not any(arguments.sets.glob("*/turns.jsonl")):
    parser.error(f"{arguments.sets} holds no labelled sets")

data = Data(arguments.sets, arguments.size, arguments.chart)
for name in arguments.names or NAMES:
    print(f"## {name}\n", flush=True)
    started = time.monotonic()
    importlib.import_module(f"benchmarks.{name}").run(data)
    print(f"`{name}` took {time.monotonic() - started:.0f} s.\n", flush=True)
