"""The command's own process: streams that fail, and signals."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import trial

import bayeslogit as bl

COMMAND = [sys.executable, "-B", "-m", "bayeslogit"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial().to_csv("data.csv", index=False)
    bl.mle("y ~ x", "data.csv").save("model.nc")


def run(*arguments, before=None, unbuffered="", **streams):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    return subprocess.run([*COMMAND, *arguments], preexec_fn=before, env=environment, text=True, check=False, **options)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_scores_that_a_full_disk_cuts_short_are_a_failure(unbuffered):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    with Path("scored.csv").open("w") as scored:
        done = run("predict", "model.nc", "data.csv", before=limit, unbuffered=unbuffered, stdout=scored)
    assert (done.returncode, done.stderr.count("\n"), "cut short" in done.stderr) == (2, 1, True)


def close(number):
    os.close(number)


def fill(number):
    os.dup2(os.open("/dev/full", os.O_WRONLY), number)


def stop_reading(number):
    reader, writer = os.pipe()
    os.dup2(writer, number)
    os.close(reader)


@pytest.mark.parametrize(
    ("fault", "number", "status"),
    [(close, 1, 0), (close, 2, 0), (fill, 1, 2), (fill, 2, 0), (stop_reading, 1, 141), (stop_reading, 2, 0)],
)
def test_a_failing_stream_does_not_cost_the_files(fault, number, status):
    sampling = ["--seed=1"] if fault is close else ["--mle"]
    arguments = ["fit", "data.csv", "y ~ x + g", "--model=lda", "--save=new.nc", *sampling]  # with a notice
    done = run(*arguments, before=lambda: fault(number))
    assert (done.returncode, bl.load("new.nc").model) == (status, "lda")
    assert "Note:" not in done.stdout
    assert "Error" not in done.stderr


def test_results_with_nowhere_to_go_are_a_failure():
    done = run("predict", "model.nc", "data.csv", before=lambda: close(1))
    assert (done.returncode, "closed" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("number", "disposition", "status", "left"),
    [
        (signal.SIGHUP, signal.SIG_DFL, 130, []),
        (signal.SIGQUIT, signal.SIG_DFL, 130, []),
        (signal.SIGTERM, signal.SIG_DFL, 130, []),
        (signal.SIGHUP, signal.SIG_IGN, 0, ["scored.csv"]),
    ],
)
def test_a_signal_while_scoring_leaves_no_partial_file(number, disposition, status, left):
    script = f"""import signal
from bayeslogit import cli, scoring
predict = scoring.predict
scoring.predict = lambda *arguments: signal.raise_signal({int(number)}) or predict(*arguments)
cli.script()"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, "predict", "model.nc", "data.csv", "-o", "scored.csv"],
        preexec_fn=lambda: signal.signal(number, disposition),
        capture_output=True,
        check=False,
    )
    assert done.returncode == status
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "model.nc", *left]
