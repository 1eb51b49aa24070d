"""Runs the benchmarks: python tests/benchmarks/run.py [TOPIC ...]"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

TOPICS = [
    path.stem.removeprefix("bench_") for path in sorted(Path(__file__).parent.glob("bench_*"))
]

if __name__ == "__main__":
    chosen, sys.argv[1:] = sys.argv[1:] or TOPICS, []
    with tempfile.TemporaryDirectory() as cache:
        # Timed processes get compiled bytecode, as those of any installed package do.
        os.environ |= {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        for topic in chosen:
            print(f"\n# {topic}")
            importlib.import_module(f"bench_{topic}").main()
