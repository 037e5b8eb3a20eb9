"""The calculator, the slider and the buttons, in a browser."""

import json

import numpy as np
import pandas as pd
import pytest
from browser import in_browser, probed
from support import trial

import bayeslogit as bl

CALCULATE = """
const form = page.querySelector('form.calculator'), fields = [...form.querySelectorAll('input, select')];
return %s.map(values => {
  const chosen = (field, text) => field.options ? [...field.options].find(x => x.text == text).value : text;
  fields.forEach((field, j) => field.value = chosen(field, values[j]));
  form.dispatchEvent(new view.Event('input'));
  return [...form.querySelectorAll('output')].map(output => output.dataset.figures.split(',').map(Number));
});"""
DATA = trial(500).assign(
    site=np.arange(500) % 20,
    t=1 + np.arange(500) % 7,
    day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(500) * 7 % 365, "D"),
    rank=lambda d: d["y"] + (d["z"] > 0.5),
)
DATA["x"] = DATA["x"].round()


@pytest.mark.parametrize(
    ("fitter", "formula", "options"),
    [
        (bl.fit, "y ~ ns(x, df=3) * g + I(z^2) + z + day", {"seed": 1}),
        (bl.mle, "y ~ cut(x, c(-Inf, 45, 50, Inf)) + z:g + offset(log(t))", {"link": "cloglog"}),
        (bl.fit, "k ~ log(x) + z", {"seed": 1, "model": "lda"}),
        (bl.mle, "k ~ x * g", {"clusters": "site"}),
        (bl.fit, "rank ~ x + g + (1 | site)", {"seed": 1, "model": "ordinal"}),
        (bl.fit, "k ~ log(x) + z", {"seed": 1, "model": "qda"}),
        (bl.fit, "y ~ x + (1 | site) + (0 + z | site)", {"seed": 1}),
        (bl.mle, "y ~ z + (z | site)", {}),
        (bl.mle, "y ~ 0 + g + x", {"copies": True}),
    ],
)
def test_the_calculator_equals_predict(fitter, formula, options, tmp_path):
    copies = [DATA.assign(x=DATA["x"] + np.random.default_rng(i).normal(0, 5, 500)) for i in range(4)]
    result = fitter(formula, copies) if options.get("copies") else fitter(formula, DATA, **options)
    new = pd.concat([DATA[:8], DATA[8:11].assign(x=[45, 45.000001, 50])])[list(result._fitted.spec.inputs)]
    typed = json.dumps(new.astype(str).to_numpy().tolist())
    found = np.array(probed(result.report(tmp_path / "r.html"), CALCULATE % typed))
    wanted = result.predict(new).iloc[:, : 3 * len(result.classes)].to_numpy().reshape(len(new), 3, -1).mT
    assert found == pytest.approx(wanted[:, -found.shape[1] :], abs=3e-4)


def test_the_slider_the_buttons_and_a_page_without_scripts(tmp_path):
    fit = bl.fit("y ~ x + g", DATA.replace({"g": {"a": "</script><b>", "b": "日本"}}), seed=1)
    path = fit.report(tmp_path / "r.html")
    probe = """
    const slider = page.querySelector('form.slider input'), field = page.querySelector('.calculator input');
    const copied = {}, clipboardData = {setData: (kind, x) => copied[kind] = x};
    slider.value = 19, field.value = 1e6;
    [slider, field].forEach(x => x.dispatchEvent(new view.Event('input', {bubbles: true})));
    page.execCommand = () => page.dispatchEvent(Object.assign(new view.Event('copy'), {clipboardData}));
    page.querySelector('#ratios button').click();
    page.querySelector('nav a[href="#model"]').dispatchEvent(new view.Event('click'));
    return {slid: [...page.querySelectorAll('.slider output')].map(x => x.value), copied,
      problem: page.querySelector('.problem').textContent, opened: page.querySelector('#model details').open};"""
    seen, counts = probed(path, probe), fit.evaluate_loo(0.2).confusion
    assert seen["slid"][0] == "20%"
    slid = [int(text.split()[0]) for text in seen["slid"][1:]]
    assert slid == pytest.approx(counts.to_numpy()[[1, 1, 0, 0], [1, 0, 1, 0]], abs=1)
    assert seen["problem"].startswith("x: give a value from")
    assert seen["opened"]
    head, line, *_ = seen["copied"]["text/plain"].splitlines()
    assert len(head) == len(line)
    assert "&lt;/script&gt;" in seen["copied"]["text/html"]
    text = in_browser(path, scripts=False)["text"]
    assert "needs scripts" in text
    assert "Copy table" not in text
    assert "Copy table" in in_browser(path)["text"]


@pytest.mark.parametrize("term", ["I(z / x)", "offset(z / x)"])
def test_the_calculator_asks_for_a_term_of_several_columns(term, tmp_path):
    result, new = bl.mle(f"y ~ g + {term}", DATA), DATA[:6]
    typed = json.dumps(np.transpose([new["g"], (new["z"] / new["x"]).astype(str)]).tolist())
    found = np.array(probed(result.report(tmp_path / "r.html"), CALCULATE % typed))
    assert found[:, 0] == pytest.approx(result.predict(new)[["p[1]", "lower[1]", "upper[1]"]].to_numpy(), abs=3e-4)


def test_a_model_that_the_page_cannot_work_out_says_why(tmp_path):
    page = bl.mle("y ~ ns(x + z, df=2)", DATA).report(tmp_path / "r.html").read_text()
    assert "is a curve along several columns at once." in page
