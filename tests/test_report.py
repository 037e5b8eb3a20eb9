"""The pages, as a browser lays them out."""

import base64
import html
import re

import numpy as np
import pytest
from browser import chromium, in_browser
from matplotlib.figure import Figure
from support import birthwt_fit, gaussians, public, sites, trial

import bayeslogit as bl

SECTIONS = "summary ratios calculator words risks performance data model estimates checks computation prior methods"
ODD = {"a": "<b>bold</b>", "b": "$5-$10", "c": "_x \\frac{ 日本"}


def picture_text(path):
    return html.unescape(
        "".join(base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", path.read_text()))
    )


def test_the_birthwt_report_on_a_desk_a_phone_and_paper(tmp_path):
    path = birthwt_fit().report(tmp_path / "report.html", labels={"low[1]": "low birth weight"}, units={"lwt": "lb"})
    assert re.findall(r'<section id="(\w+)"', path.read_text()) == [*SECTIONS.split(), "reproduction"]
    assert path.stat().st_size < 3e6
    for width in (1200, 375):
        seen = in_browser(path, width)
        assert seen["finding"] < 800
        assert seen["height"] < (3 if width > 600 else 5) * 850
        assert ("6.04 (1.59 to 25.9)" in seen["text"]) == (width > 600)  # a phone has room only for the posterior's
    assert seen["images"] > 20
    for expected in (
        "The odds of low birth weight",
        "20 lb for lwt",
        "doesn't clearly show that it depends on race",  # smoking is clear only over all its strata
        "seed=1",
        "log(p / (1 − p))",
    ):
        assert expected in seen["text"]
    assert "Profile likelihood" in picture_text(path)
    chromium(tmp_path, f"--print-to-pdf={tmp_path / 'report.pdf'}", path.as_uri())
    assert 5 < len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) < 16


def test_the_reports_own_call_reproduces_the_whole_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = trial()
    fit = bl.fit("k ~ x + z + g", data, event="top", prior=bl.priors.Normal(1.0))
    asked = {"exposure": "x", "subgroups": ["g"], "notes": "It's <ours>.", "title": "T", "threshold": 0.3}
    page = fit.report(
        "r.html", per={"x": 3}, at={"z": [0, 1]}, labels={"x": "X"}, units={"x": "kg"}, **asked
    ).read_text()
    (tmp_path / "r.html").unlink()
    exec(html.unescape(re.search(r"<pre.*?>(.*?)</pre>", page, re.DOTALL)[1]), {"data": data})
    assert (tmp_path / "r.html").read_text() == page


@pytest.mark.parametrize("model", ["softmax", "lda", "qda"])
def test_users_text_stays_text_for_every_model(model, tmp_path):
    data = trial().assign(
        g=lambda frame: frame["g"].map(ODD),
        k=lambda frame: frame["k"].map(dict(zip(["low", "mid", "top"], ODD.values(), strict=True))),
    )
    data = data.rename(columns={"x": "$a$ <i>"})
    fit = bl.fit("k ~ `$a$ <i>` + g", data, model=model, seed=1)
    path = fit.report(tmp_path / "report.html", title="<script>alert(1)</script>")
    text, drawn = in_browser(path, 375)["text"], picture_text(path)
    assert text.startswith("<script>alert(1)</script>")
    for label in (*ODD.values(), "$a$ <i>"):
        assert label in text
        assert label in drawn


def test_a_wide_report_stays_readable(tmp_path):
    path = bl.fit("y ~ .", gaussians(2500, 85), seed=1).report(tmp_path / "report.html")
    seen = in_browser(path, 375)
    assert seen["finding"] < 800
    assert "x84" in seen["text"]
    assert path.stat().st_size < 3e6


@pytest.mark.parametrize(
    ("make", "expected", "absent"),
    [
        (lambda: bl.fit("y ~ 1", {"y": [1] * 4 + [0] * 6}, seed=1), "The probability of y is 40.", "Adjusted OR"),
        (lambda: bl.mle("y ~ cr(x, df=3) * g", trial()), "95% confidence interval", "credible"),
        (
            lambda: bl.mle("y ~ t + c", trial().eval("t = 2460000 + z / 20").assign(c=5)),
            "can't estimate 'c'",
            "credible",
        ),
        (lambda: bl.mle("y ~ x", {"x": range(10), "y": np.arange(10) > 4}), "Separation", "times as high"),
        (
            lambda: bl.fit("y ~ x", {"x": range(10), "y": np.arange(10) > 4}, sampler="nuts", seed=1),
            "The data says too little about x",
            "agree:",
        ),
        (lambda: bl.fit("y ~ x", trial(), case_control=True, seed=1), "Withheld", "percentage points"),
        (lambda: bl.fit("y ~ x", trial(), draws=10, chains=2, seed=1), "^Diagnostics failed", "The odds of"),
        (
            lambda: bl.fit("default ~ balance + income + student", public("Default"), seed=1),
            r"opposite directions: 1\.(49|5\d) .* 0\.5[1-4]",
            "729.53",
        ),
    ],
    ids=[
        "no predictors",
        "mle",
        "constant and far from zero",
        "no mle",
        "separated",
        "case-control",
        "failed",
        "reversal",
    ],
)
def test_special_reports(make, expected, absent, tmp_path):
    text = in_browser(make().report(tmp_path / "report.html"))["text"]
    assert re.search(expected, text)
    assert absent not in text


def test_comparison_reports(tmp_path):
    data = gaussians(200, 2, classes=3)
    by_folds = bl.cross_validate("y ~ .", data, folds=3, seed=1)
    by_loo = bl.compare({model: bl.fit("y ~ .", data, model=model, seed=1) for model in ("softmax", "lda")})
    for found in (by_folds, by_loo):
        path = found.report(tmp_path / "comparison.html")
        text = in_browser(path, 375)["text"]
        assert found.verdict in text
        assert "Decision boundaries" in text
        assert all(name in picture_text(path) for name in ("softmax MLE", "softmax posterior", "lda posterior"))
        assert all(found.plot(kind).axes for kind in ("ranking", "roc", "calibration", "boundaries"))


def test_every_plot_draws_and_most_take_an_axes(tmp_path):
    fit = bl.fit("y ~ x * z", trial(), sampler="nuts", seed=1)
    ranked = bl.mle("y ~ z", trial().assign(y=lambda d: d.y + (d.x > 55)), model="ordinal")
    grouped = bl.fit("y ~ z + (1 | site)", sites().rename(columns={"x": "z"}), seed=1)
    others = {"cuts": ranked, "group_effects": grouped, "effect_quantiles": grouped}
    others["imputed"] = bl.mle("y ~ x", trial().eval("x = x.mask(z > 2)"), missing="impute", imputations=20)
    whole_figures = ("trace", "rank", "autocorrelation", "ess", "energy", "averages")
    for kind in bl.plots.PLOTS:
        arguments = ["x"] if kind in ("odds_ratio_curve", "risk", "averages", "binned_residuals") else []
        options = {} if kind in whole_figures else {"ax": Figure().add_subplot()}
        figure = others.get(kind, fit).plot(kind, *arguments, **options)
        figure.savefig(tmp_path / "plot.png", dpi=40)
        assert any(ax.has_data() for ax in figure.axes), kind
        assert not options or figure is options["ax"].figure
    with pytest.raises(bl.InputError, match="forest"):
        fit.plot("pie")
