"""The command line: `python -m chaos`."""

import json
import sys
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed

from chaos.plants import PLANTS, is_caught
from chaos.running import run
from chaos.violations import Violation
from worker.cli.console import table


def main() -> int:
    parser = ArgumentParser("python -m chaos", description="Break a deployment, and check its guarantees.")
    parser.add_argument("--seed", type=int, nargs="+", default=[1], help="several run side by side")
    parser.add_argument("--faults", type=int, default=40, help="for each seed; every 40 hold each kind")
    parser.add_argument("--only", nargs="+", default=[], metavar="KIND", help="strike with these kinds alone")
    parser.add_argument("--plant", nargs="+", choices=[*PLANTS, "all"], help="exit 0 only if each is caught")
    options = parser.parse_args()
    if options.plant:
        names = PLANTS if "all" in options.plant else options.plant
        return sum(not is_caught(name, options.seed[0]) for name in names)

    struck, failed = Counter[str](), False
    with ProcessPoolExecutor(len(options.seed)) as pool:
        runs = {pool.submit(run, seed, options.faults, options.only): seed for seed in options.seed}
        for done in as_completed(runs):
            try:
                print(json.dumps(figures := done.result()), flush=True)
                struck += figures["faults"]
            except Violation as violation:
                print(f"violated {violation} (seed {runs[done]})", flush=True)
                failed = True
    if struck:
        print(
            table([*sorted(struck.items()), ("all", struck.total())], ["fault", "passed"], right=["passed"])
        )
    return failed


if __name__ == "__main__":
    sys.exit(main())
