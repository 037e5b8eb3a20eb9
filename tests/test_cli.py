import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import gaussians, python, trial

import bayeslogit as bl
from bayeslogit import scoring
from bayeslogit.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial().to_csv("data.csv", index=False)


@pytest.fixture
def model():
    return bl.fit("y ~ x + g", "data.csv", seed=1).save("model.nc")


def test_demo(capsys):
    assert main(["demo"]) == 0
    assert "Logistic regression: survived ~ sex + class + age" in capsys.readouterr().out
    assert "E-value" in Path("report.html").read_text()


def test_fit_prints_results_and_keeps_notices_apart(capsys):
    options = [
        "--reference",
        "g=b",
        "--per",
        "x=5",
        "--unit",
        "x=kg",
        "--seed",
        "1",
        "--save",
        "m.nc",
        "--table",
        "t.tex",
    ]
    assert main(["fit", "data.csv", "g ~ x + y", "--model", "lda", *options]) == 0
    out, err = capsys.readouterr()
    assert "x, per 5 kg" in out
    assert "Note:" in err
    assert "Note:" not in out
    assert bl.load("m.nc").classes == ("b", "a", "c")
    assert r"\toprule" in Path("t.tex").read_text()


def test_json_is_strict_and_matches_the_library(capsys):
    pd.DataFrame({"x": range(10), "y": ["no"] * 5 + ["yes"] * 5}).to_csv("split.csv", index=False)
    assert main(["fit", "split.csv", "y ~ x", "--json", "--seed", "1"]) == 0
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (found["event"], found["mle"]["exists"], found["coefficients"][1]["mle"]) == ("yes", False, "inf")
    assert found["odds_ratios"][0]["median"] == bl.fit("y ~ x", "split.csv", seed=1).odds_ratios().loc["x", "median"]


def test_failed_diagnostics_exit_3_everywhere(capsys):
    assert main(["fit", "data.csv", "y ~ x", "--draws", "10", "--chains", "2", "--seed", "1", "--save", "m.nc"]) == 3
    assert capsys.readouterr().out.startswith("DIAGNOSTICS FAILED")
    assert main(["predict", "m.nc", "data.csv"]) == main(["validate", "m.nc", "data.csv"]) == 3
    assert capsys.readouterr().err.startswith("DIAGNOSTICS FAILED")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", "data.csv", "y ~ xx"], "'x'"),
        (["fit", "data.csv", "y ~ x + (1 | g)", "--model", "lda"], "Group effects"),
        (["fit", "data.csv", "y ~ __import__('os')"], "__import__"),
        (["fit", "data.csv", "y ~ xx", "-o", "absent/report.html"], "folder"),
        (["fit", "data.csv", "y ~ x", "-o", "data.csv"], "overwrite"),
        (["fit", "data.csv", "y ~ x", "-o", "a", "--save", "a"], "overwrite"),
        (["fit", "data.csv", "y ~ x", "-o", "."], "folder"),
        (["fit", "data.csv", "y ~ x", "--table", "t.pdf"], ".tex"),
        (["compare", "data.csv", "y ~ x", "--folds", "1"], "folds"),
        (["predict", "data.csv", "data.csv"], "saved model"),
    ],
)
def test_bad_input_exits_2_with_its_cause(arguments, cause, capsys):
    before = Path("data.csv").read_bytes()
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, cause in err) == ("", True)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_compare(capsys):
    assert main(["compare", "data.csv", "y ~ x + z", "--folds", "3", "--seed", "1", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["table"]) == 7


def test_predict_keeps_every_row_and_column_as_typed(model, capsys):
    Path("new.csv").write_text("id;x;g;note\n00123;50,50;b;NA\n007;;c;\n1e5;40,0;=new;x\n")
    assert main(["predict", "model.nc", "new.csv", "-o", "scored.csv"]) == 0
    header, *rows = Path("scored.csv").read_text().splitlines()
    assert header.startswith("id;x;g;note;p[0];p[1];")
    assert header.endswith(";prediction;note_2")
    assert [row.split(";")[:4] for row in rows] == [
        ["00123", "50,50", "b", "NA"],
        ["007", "", "c", ""],
        ["1e5", "40,0", "=new", "x"],
    ]
    expected = bl.load(model).predict({"x": [50.5], "g": ["b"]})["p[1]"].item()
    np.testing.assert_allclose(pd.read_csv("scored.csv", sep=";", decimal=",")["p[1]"], [expected, np.nan, np.nan])
    assert "Scored 1 of 3 rows" in capsys.readouterr().err


def test_predict_and_validate_use_the_saved_threshold_unless_given_another(capsys):
    words = ["--label", "x=body weight", "--unit", "x=kg"]
    assert main(["fit", "data.csv", "y ~ x", "--mle", "--threshold", "0.25", "--save", "m.nc", *words]) == 0
    assert (bl.load("m.nc").labels, bl.load("m.nc").units) == ({"x": "body weight"}, {"x": "kg"})
    for options, threshold in (([], 0.25), (["--threshold", "0.6"], 0.6)):
        assert main(["predict", "m.nc", "data.csv", "-o", "scored.csv", *options]) == 0
        scored = pd.read_csv("scored.csv")
        assert scored["prediction"].tolist() == (scored["p[1]"] >= threshold).tolist()
        capsys.readouterr()
        assert main(["validate", "m.nc", "data.csv", *options]) == 0
        assert capsys.readouterr().out == f"{bl.load('m.nc').validate('data.csv', threshold)}\n"


def test_a_model_that_cannot_be_saved_leaves_no_output(capsys):
    trial().assign(k=lambda frame: ["rare", *frame["k"][1:]]).to_csv("data.csv", index=False)
    outputs = ["--save", "m.nc", "--table", "t.csv", "-o", "r.html"]
    assert main(["fit", "data.csv", "k ~ x + z", "--model", "lda", "--mle", *outputs]) == 2
    out, err = capsys.readouterr()
    assert (out, "'rare'" in err, [path.name for path in Path().iterdir()]) == ("", True, ["data.csv"])


def test_predict_in_chunks_is_predict_at_once(model, monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK_BYTES", 1000)
    assert main(["predict", "model.nc", "data.csv", "-o", "scored.csv"]) == 0
    np.testing.assert_allclose(
        pd.read_csv("scored.csv")["p[1]"], bl.load(model).predict("data.csv")["p[1]"], rtol=1e-12
    )


def test_validate(model, capsys):
    trial(seed=1).assign(x=lambda frame: frame["x"] + 20).to_csv("new.csv", index=False)
    assert main(["validate", "model.nc", "new.csv", "-o", "validation.html"]) == 0
    assert "differ from the training rows in x" in capsys.readouterr().out
    assert "too high on average" in Path("validation.html").read_text()


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "bayeslogit", "--help")
    assert "predict" in done.stdout
    assert "numpy" not in done.stderr


def test_a_full_disk_leaves_the_earlier_file(model):
    before = model.read_bytes()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = python("-B", "-m", "bayeslogit", "fit", "data.csv", "y ~ z", "--save", "model.nc", preexec_fn=limit)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert model.read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "model.nc"]


def test_ctrl_c_ends_cleanly():
    gaussians(3000, 20).to_csv("slow.csv", index=False)
    script = """import sys, nutpie
from bayeslogit.cli import script
sample = nutpie.sample
nutpie.sample = lambda *a, **k: (sample(*a, **k), print("started", flush=True))[0]
script()"""
    command = [
        sys.executable,
        "-c",
        script,
        "fit",
        "slow.csv",
        "y ~ .",
        "--sampler",
        "nuts",
        "--draws",
        "200000",
        "-o",
        "r.html",
    ]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=restore
    ) as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            err = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, err.count("\n")) == (130, 1)
    assert not Path("r.html").exists()


def test_reading_options_reach_the_reader(capsys):
    data = trial(60).assign(seen=pd.date_range("2020-01-01", periods=12).repeat(5))
    expected = bl.mle("y ~ x + seen", data[1:]).coefficients()["mle"].tolist()
    data.loc[0, "x"] = -5
    typed = data.assign(seen=data["seen"].dt.strftime("%d/%m/%Y"))[["y", "x", "seen"]].to_csv(index=False)
    Path("typed.csv").write_text(f"Outcome,Baseline,\n{typed}")
    options = ["--mle", "--json", "--header", "1,2", "--dates", "dmy", "--na-in", "x=-5"]
    assert main(["fit", "typed.csv", "y ~ x + seen", *options]) == 0
    assert [row["mle"] for row in json.loads(capsys.readouterr().out)["coefficients"]] == pytest.approx(expected)
