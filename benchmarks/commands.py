"""Whole commands, from the shell's point of view: seconds and peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import RUNS, in_fresh_process, store
from problems import BIRTHWT


def timed(folder: Path, *arguments: str, **environment: str) -> dict[str, float]:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("bayeslogit"), *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"bayeslogit {' '.join(arguments)} failed.")
    return {"seconds": time.perf_counter() - start, "megabytes": usage.ru_maxrss / 1024}


def run() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        in_fresh_process("commands.py", folder)  # so that no child inherits the data's memory
        cold = timed(
            folder, "fit", "small.csv", BIRTHWT, "--save", "small.nc", PYTENSOR_FLAGS=f"base_compiledir={name}/cache"
        )
        store("commands", "first fit", value=cold | {"compiled": len([*folder.rglob("*.so"), *folder.rglob("*.nbc")])})
        cases = {
            "help": ["--help"],
            "predict": ["predict", "small.nc", "small.csv", "-o", "scored.csv"],
            "small report": ["fit", "small.csv", BIRTHWT, "-o", "report.html"],
            "large report": ["fit", "large.csv", "y ~ .", "-o", "report.html"],
        }
        for case, arguments in cases.items():
            best = min((timed(folder, *arguments) for _ in range(RUNS)), key=lambda one: one["seconds"])
            best |= {"file_megabytes": (folder / "report.html").stat().st_size / 1e6} if "report" in case else {}
            store("commands", case, value=best)
            print(case, best)


if __name__ == "__main__":
    import pyarrow as pa
    from problems import birthwt, simulated
    from pyarrow import csv

    birthwt().to_csv(f"{sys.argv[1]}/small.csv", index=False)
    csv.write_csv(pa.table(simulated(1_000_000, 20).round(5)), f"{sys.argv[1]}/large.csv")
    print("{}")
