"""What belongs to the whole process: PyTensor's flags, matplotlib's settings, threads and the output's encoding."""

import io
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import numpy as np
import nutpie
import pytensor
import pytest
from matplotlib.figure import Figure
from support import trial
from threadpoolctl import threadpool_limits

import bayeslogit as bl
from bayeslogit import blocks
from bayeslogit.plots import style
from bayeslogit.posterior.steps import uncompiled

LOUD = {"text.color": "white", "xtick.labelcolor": "white", "savefig.facecolor": "black", "savefig.bbox": "tight"}


def elsewhere(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def flags():
    return pytensor.config.mode, pytensor.config.cxx, pytensor.config.traceback__limit


def test_other_threads_never_see_our_pytensor_flags():
    before = flags()
    with uncompiled(), pytensor.config.change_flags(traceback__limit=3):  # as PyMC does
        assert flags() == ("Mode", "", 3)
        assert elsewhere(flags) == before
    assert flags() == before


def test_fits_in_threads_match_fits_in_turn_and_leave_the_flags():
    def medians(model):
        return bl.fit("y ~ x", trial(), model=model, seed=1).coefficients("wald")["posterior_median"]

    before, models, seen = flags(), ["logistic", "lda", "softmax"] * 3, set()
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(medians, model) for model in models]
        while not all(job.done() for job in jobs):
            seen.add(flags())
            threading.Event().wait(0.001)
    assert seen | {flags()} == {before}
    np.testing.assert_array_equal([job.result() for job in jobs], [medians(model) for model in models[:3]] * 3)


def test_a_report_is_the_same_in_any_style(tmp_path):
    fit = bl.fit("y ~ x + z", trial(100), seed=1)

    def pictures():
        return re.findall(r"data:image/svg[^\"]+", fit.report(tmp_path / "report.html").read_text())

    plain = pictures()
    with mpl.style.context(["dark_background", "ggplot", LOUD]):
        before = dict(mpl.rcParams.copy())
        assert [ours == theirs for ours, theirs in zip(plain, pictures(), strict=True)] == [True] * len(plain)
        assert dict(mpl.rcParams.copy()) | {"backend": ""} == before | {"backend": ""}
    assert len(plain) > 5


def test_styles_stay_apart_between_threads():
    def restyle():
        mpl.rcParams.update(LOUD)
        return mpl.rcParams["font.size"]

    @style.styled
    def draw():
        with mpl.rc_context():  # as ArviZ may
            seen.append(elsewhere(restyle))
        seen.extend([mpl.rcParams["text.color"], mpl.rcParams["font.size"]])
        return Figure()

    seen = []
    with mpl.rc_context({"font.size": 20}):
        draw()
        assert seen == [20, "black", style.RC["font.size"]]
        assert (mpl.rcParams["text.color"], mpl.rcParams["font.size"]) == ("white", 20)


def test_a_figure_is_ours_throughout_unless_it_is_on_the_users_axes():
    mle = bl.mle("y ~ x", trial())
    with mpl.rc_context(LOUD):
        ours, theirs = mle.plot("roc"), mle.plot("roc", ax=Figure().add_subplot())
        assert {label.get_color() for label in ours.axes[0].get_xticklabels()} == {"black"}
        assert theirs.axes[0].get_legend().get_texts()[0].get_color() == "white"


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in blocks.THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with threadpool_limits(8):
        yield


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("OMP_NUM_THREADS", "3", 3), ("OMP_NUM_THREADS", "2,1", 2), ("MKL_NUM_THREADS", "1", 1)]
    + [("OMP_NUM_THREADS", value, 8) for value in ("", "0", "many", "64")],
)
def test_the_environment_limits_our_threads(name, value, expected, eight_cores, monkeypatch):
    monkeypatch.setenv(name, value)
    assert blocks.cores() == expected


def test_threadpool_limits_reach_our_pools_and_nutpie(eight_cores, monkeypatch):
    asked, sample = [], nutpie.sample
    monkeypatch.setattr(nutpie, "sample", lambda *a, **k: asked.append(k["cores"]) or sample(*a, **k))
    with blocks.one_blas_thread:
        assert blocks.cores() == 8
    with threadpool_limits(1):
        assert set(blocks.in_threads(lambda _: threading.get_ident(), range(20))) == {threading.get_ident()}
        bl.fit("y ~ x + z + g", trial(10_500), sampler="nuts", draws=400, chains=2, seed=1)  # large enough for threads
    assert set(asked) == {1}


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_results_print_on_a_narrow_stream(encoding, monkeypatch):
    data = trial().assign(split=lambda frame: frame["y"] * (frame["z"] > 0)).rename(columns={"z": "体重"})
    failed = bl.fit("y ~ 体重 - 1", data, draws=5, seed=1)
    results = [failed, failed.diagnostics, failed.validate(data), bl.compare({"体重": failed, "again": failed})]
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    print(bl.mle("y ~ x + split", data), file=stream)  # to a file, whatever standard output can take
    assert "体重" in str(failed)
    monkeypatch.setattr(sys, "stdout", stream)
    print(*results, flush=True)
    text = stream.buffer.getvalue().decode(encoding)
    assert " to inf)" in text
    assert text.count(r"\u4f53\u91cd") >= len(results)
    assert "体重" in failed.notices[0].message
