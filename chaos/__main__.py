"""The command line: `python -m chaos`."""

import json
import sys
from argparse import ArgumentParser

from chaos.plants import PLANTS, run_planted
from chaos.running import run
from chaos.violations import Violation


def main() -> int:
    parser = ArgumentParser("python -m chaos", description="Break a deployment, and check its guarantees.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=40, help="every 40 hold each kind")
    parser.add_argument("--plant", choices=PLANTS, help="plant a bug, and exit 0 only if its check fails")
    options = parser.parse_args()
    if plant := PLANTS.get(options.plant):
        output = run_planted(plant, [f"--seed={options.seed}", f"--faults={options.faults}"])
        caught = any(output.startswith(f"violated {check}:") for check in plant.caught_by)
        print(f"{output}{options.plant} was {'' if caught else 'NOT '}caught")
        return not caught
    try:
        print(json.dumps(run(options.seed, options.faults)))
    except Violation as violation:
        print(f"violated {violation}")
        return 1
    return 0


sys.exit(main())
