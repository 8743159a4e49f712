"""python -m tests.benchmarks [AREA ...] [--only TEXT]: print the table of docs/benchmarks.md."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from tests.benchmarks.harness import measure

AREAS = sorted(p.stem.removeprefix("time_") for p in Path(__file__).parent.glob("time_*.py"))

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, help=", ".join(AREAS))
    parser.add_argument("--only", default="", help="time only work whose name holds this text")
    args = parser.parse_args()
    print("| Work | Through | Seconds | Peer, seconds | Ratio | Target |\n" + "|---" * 6 + "|")
    for area in args.areas:
        with tempfile.TemporaryDirectory() as folder:
            for case in import_module(f"tests.benchmarks.time_{area}").cases(Path(folder)):
                if args.only in case.work:
                    print(measure(case), flush=True)
