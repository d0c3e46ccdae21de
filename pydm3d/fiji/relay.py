"""Runs the command line for a macro, which can neither stream a program's output nor see it fail.

``python -m pydm3d.fiji.relay JOB`` takes one argument from each line of the file JOB, and appends
each line of output to ``JOB.log``, then ``exit <status>``. Text in both files is written as UTF-16
code units with commas between, because macros read and write files in the system's encoding.
"""

import subprocess
import sys
from array import array
from pathlib import Path


def main(job: Path) -> None:
    """Run the job."""
    lines = job.read_text("ascii").splitlines()
    units = (array("H", map(int, filter(None, line.split(",")))) for line in lines)
    command = [sys.executable, "-P", "-X", "utf8", "-m", "pydm3d"]
    with (
        Path(f"{job}.log").open("w", buffering=1, encoding="ascii") as log,
        subprocess.Popen(
            [*command, *(argument.tobytes().decode("utf-16") for argument in units)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        for line in process.stdout or ():
            print(*array("H", line.rstrip().encode("utf-16"))[1:], sep=",", file=log)
        print("exit", process.wait(), file=log)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
