"""Run the matrix, and print each miss: PYTHONPATH=tests python -m matrix"""

import argparse
import collections
import fnmatch
import random
import sys

import numpy as np

from matrix.features import FEATURES
from matrix.run import Cell, names


def main():
    parser = argparse.ArgumentParser(prog="python -m matrix", description=__doc__)
    parser.add_argument("cells", nargs="*", default=["*"], help="MODEL/RULE/COUNT, as 'linear/*/2'")
    parser.add_argument("--feature", action="append", choices=FEATURES, help="the default is all")
    parser.add_argument("--shard", default="1/1", metavar="K/N", help="run the Kth of N parts")
    parser.add_argument("--seed", type=int, default=0, help="seeds the order of cells and calls")
    parser.add_argument("--verbose", action="store_true", help="print each cell and its time")
    arguments = parser.parse_args()
    chosen = [n for n in names() if any(fnmatch.fnmatchcase(n, p) for p in arguments.cells)]
    if not chosen:
        parser.error(f"no cell matches {' '.join(arguments.cells)}")
    random.Random(arguments.seed).shuffle(chosen)
    part, parts = map(int, arguments.shard.split("/"))
    np.set_printoptions(precision=10, linewidth=1000)
    tally, seconds = collections.Counter(), collections.Counter()
    for name in chosen[part - 1 :: parts]:
        cell = Cell(name, arguments.seed)
        for miss in cell.run(arguments.feature or FEATURES):
            print("MISS", miss, flush=True)
        if arguments.verbose:
            slowest = max(cell.seconds, key=cell.seconds.get)
            took = f"{sum(cell.seconds.values()):.1f} s, {cell.seconds[slowest]:.1f} in {slowest}"
            print(name, took, flush=True)
        tally.update(cell.tally, cells=1, misses=len(cell.misses))
        seconds.update(cell.seconds)
    print(", ".join(f"{count} {what}" for what, count in tally.items()))
    print(f"{seconds.total():.0f} s:", ", ".join(f"{k} {v:.0f}" for k, v in seconds.most_common()))
    return bool(tally["misses"])


if __name__ == "__main__":
    sys.exit(main())
