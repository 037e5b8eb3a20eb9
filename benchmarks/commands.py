"""Whole commands, from the shell's point of view: seconds and peak memory."""

import compileall
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HERE, RUNS, in_fresh_process, store

BIRTHWT = "low ~ age + lwt + smoke * race + ht + ui"


def timed(folder: Path, *arguments: str, **environment: str) -> dict[str, float]:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("bayeslogit"), *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"bayeslogit {' '.join(arguments)} failed.")
    return {"seconds": time.perf_counter() - start, "megabytes": usage.ru_maxrss / 1024}


def importing() -> float:
    """A report's yardstick."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import pymc, arviz, matplotlib.pyplot"], check=True)
    return time.perf_counter() - start


def run() -> None:
    # A child's peak memory starts at its parent's, so the parent must be a small one.
    in_fresh_process("commands.py", "time")


def time_them() -> None:
    compileall.compile_dir(HERE.parent / "bayeslogit", quiet=1)  # as installing does
    with TemporaryDirectory() as name:
        folder = Path(name)
        in_fresh_process("commands.py", "write", folder)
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
            runs = [(timed(folder, *arguments), importing() if "report" in case else 0) for _ in range(RUNS)]
            best = min((run for run, _ in runs), key=lambda one: one["seconds"])
            if "report" in case:
                size = (folder / "report.html").stat().st_size / 1e6
                best |= {"file_megabytes": size, "imports": min(seconds for _, seconds in runs)}
            store("commands", case, value=best)
            print(case, best)


def write_data(folder: str) -> None:
    import pyarrow as pa
    from problems import birthwt, simulated
    from pyarrow import csv

    birthwt().to_csv(f"{folder}/small.csv", index=False)
    csv.write_csv(pa.table(simulated(1_000_000, 20).round(5)), f"{folder}/large.csv")


if __name__ == "__main__":
    {"time": time_them, "write": write_data}[sys.argv[1]](*sys.argv[2:])
    print("{}")
