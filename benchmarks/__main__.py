"""`python -m benchmarks SETS [NAME...]` runs the named benchmarks, or all, and prints their figures."""

import argparse
import importlib
import json
from pathlib import Path

from benchmarks.chart import draw_turns

NAMES = ("turns", "kernels", "quality", "search", "bulk", "passages", "scale", "interfaces", "stem_size")

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("sets", type=Path, help="the folder that holds the labelled sets")
parser.add_argument("names", nargs="*", help=", ".join(NAMES))
parser.add_argument("--chart", type=Path, help="where `turns` draws its chart")
arguments = parser.parse_args()
for name in arguments.names or NAMES:
    figures = importlib.import_module(f"benchmarks.{name}").run(arguments.sets)
    print(json.dumps({name: figures}, indent=2), flush=True)
    if name == "turns" and arguments.chart:
        draw_turns(figures["facts_and_skills"], arguments.chart)
