"""Run the benchmarks and print their figures as Markdown tables."""

import argparse
import importlib
import pkgutil
import tempfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.java import Dm3d

_HERE = Path(__file__).resolve().parent
_NOT_SUBJECTS = {"bench", "java"}


def main() -> None:
    """Read the command line and run the subjects that it names."""
    modules = (module.name for module in pkgutil.iter_modules([str(_HERE)]))
    subjects = [name for name in modules if name not in _NOT_SUBJECTS and name[0] != "_"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(subjects)}")
    parser.add_argument(
        "--dm3d",
        metavar="FIJI_OR_CLASSPATH",
        help="also time Java DM3D on the same input; needs a JDK, 11 or later, on the PATH",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(subjects):
        parser.error(f"no subject {', '.join(sorted(unknown))}; choose from {', '.join(subjects)}")
    shared = _HERE.parents[1] / "shared"
    dm3d = Dm3d.find(arguments.dm3d) if arguments.dm3d else None
    for name in arguments.names or subjects:
        print(f"\n## {name}\n\n| Figure | Measured | Goal | Notes |\n|---|---|---|---|", flush=True)
        with tempfile.TemporaryDirectory(prefix="pydm3d-benchmark-") as folder:
            bench = Bench(Path(folder), dm3d, shared if (shared / "data").is_dir() else None)
            for row in importlib.import_module(f"benchmarks.{name}").run(bench):
                print(f"| {row.name} | {row.value} | {row.goal} | {row.note} |", flush=True)


if __name__ == "__main__":
    main()
