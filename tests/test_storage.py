import errno
import hashlib
import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import python, trial

import bayeslogit as bl
from bayeslogit.outputs import replacing
from bayeslogit.storage import FORMAT_VERSION, version_1

DATA = Path(__file__).parent / "data"
NEW = trial(5, seed=8)


@pytest.fixture(params=["version 1", "present version"])
def saved(request, tmp_path):
    path = Path(shutil.copy(DATA / "format_1_logistic.nc", tmp_path / "model.nc"))
    return path if request.param == "version 1" else bl.load(path).save(path)


def description(path):
    with h5py.File(path) as file:
        return json.loads(file.attrs["bayeslogit"])


@pytest.mark.parametrize("model", ["logistic", "softmax", "lda", "qda"])
def test_format_1_still_opens(model):
    loaded, expected = bl.load(DATA / f"format_1_{model}.nc"), json.loads((DATA / "format_1.json").read_text())
    new, expected = pd.DataFrame(expected["new"]), expected[model]
    np.testing.assert_allclose(loaded.predict(new).iloc[:, :-2], expected["predict"], rtol=1e-9)
    np.testing.assert_allclose(loaded.mle.predict(new).iloc[:, :-2], expected["mle_predict"], rtol=1e-6)
    np.testing.assert_allclose(loaded.coefficients(), expected["coefficients"], rtol=1e-6)
    np.testing.assert_allclose(loaded.odds_ratios(), expected["odds_ratios"], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ center(x) * g + cr(z, df=3)", {"reference": {"g": "b"}}),
        ("k ~ log(x) + poly(z, 2)", {}),
        ("k ~ x + z", {"model": "lda", "shares": {"low": 0.5, "mid": 0.3, "top": 0.2}}),
        ("flag ~ x + z", {"model": "qda"}),
        ("flag ~ x + twin + split", {"sampler": "nuts"}),
        ("y ~ 1", {}),
    ],
)
def test_a_loaded_model_is_the_saved_one(formula, options, tmp_path):
    data = trial().assign(
        flag=lambda d: d["y"] == 1, twin=lambda d: 2 * d["x"], split=lambda d: 1 * (d["flag"] & (d["z"] > 0))
    )
    fit = bl.fit(formula, data, seed=1, **options)
    for original in (fit, fit.mle):
        loaded = bl.load(bl.load(original.save(tmp_path / "model.nc")).save(tmp_path / "again.nc"))
        assert type(loaded) is type(original)
        assert (loaded.event, loaded.classes, loaded.n_rows, loaded.notices) == (
            fit.event,
            fit.classes,
            300,
            original.notices,
        )
        assert str(loaded) == str(original)
        pd.testing.assert_frame_equal(loaded.coefficients(), original.coefficients())
        pd.testing.assert_frame_equal(loaded.odds_ratios(), original.odds_ratios())
    loaded = bl.load(fit.save(tmp_path / "model.nc"))
    assert loaded.diagnostics == fit.diagnostics
    xr.testing.assert_equal(loaded.idata, fit.idata)
    pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data), check_exact=True)
    assert loaded.evaluate(data).log_loss == pytest.approx(fit.evaluate().log_loss)
    if "x" in formula:
        pd.testing.assert_frame_equal(loaded.risks("x", data=data), fit.risks("x"))


def test_what_needs_the_rows_is_refused(saved):
    loaded = bl.load(saved)
    calls = [loaded.loo, loaded.evaluate, loaded.report, loaded.term_tests, loaded.checks, loaded.table]
    for call in [*calls, lambda: loaded.pymc_model, lambda: loaded.risks("x"), lambda: loaded.odds_ratios(crude=True)]:
        with pytest.raises(bl.InputError, match="training rows"):
            call()
    with pytest.raises(bl.InputError, match="wald"):
        loaded.odds_ratios(at={"x": [33]})
    assert loaded.odds_ratios(at={"x": [33]}, interval="wald").notna().all(axis=None)


def test_the_file_is_netcdf_and_does_not_grow_with_the_rows(tmp_path):
    small, large = (bl.fit("y ~ x + z", trial(rows), seed=1).save(tmp_path / f"{rows}.nc") for rows in (100, 20_000))
    assert abs(large.stat().st_size - small.stat().st_size) < 2000
    with xr.open_datatree(large, engine="h5netcdf") as tree:
        assert list(tree.posterior["term"]) == ["Intercept", "x", "z"]


def test_a_fresh_process_predicts_identically_without_pymc(saved, tmp_path):
    NEW.to_parquet(tmp_path / "new.parquet")
    script = """import sys, bayeslogit as bl
print(bl.load('model.nc').predict('new.parquet')['p[1]'].tolist(), 'pymc' in sys.modules)"""
    assert python("-c", script, cwd=tmp_path).stdout == f"{bl.load(saved).predict(NEW)['p[1]'].tolist()} False\n"


def test_truncated_foreign_and_newer_files(saved, tmp_path):
    whole, other = saved.read_bytes(), tmp_path / "other.nc"
    for content in (b"", b"y,x\n1,2\n", whole[:100], whole[: len(whole) // 2], whole[:-1]):
        other.write_bytes(content)
        with pytest.raises(bl.InputError, match="damaged"):
            bl.load(other)
    xr.Dataset({"a": ("i", [1])}).to_netcdf(other, engine="h5netcdf")
    with pytest.raises(bl.InputError, match="isn't a saved bayeslogit model"):
        bl.load(other)
    with h5py.File(saved, "r+") as file:
        file.attrs["bayeslogit_format_version"] = FORMAT_VERSION + 1
    with pytest.raises(bl.InputError, match=f"version {FORMAT_VERSION + 1}, from a newer"):
        bl.load(saved)
    with pytest.raises(bl.InputError, match="no file"):
        bl.load(tmp_path / "absent.nc")


def test_a_corrupted_file_gives_the_same_answers_or_an_error(saved):
    whole, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0
    expected = bl.load(saved).predict(NEW)
    for _ in range(75):
        damaged = bytearray(whole)
        damaged[int(len(whole) * rng.random() ** 2)] ^= 1 << rng.integers(8)
        saved.write_bytes(damaged)
        try:
            pd.testing.assert_frame_equal(bl.load(saved).predict(NEW), expected)
        except bl.InputError:
            refused += 1
    assert refused > 15


def answers(path):
    model = bl.load(path)
    return pd.concat([model.predict(NEW), model.mle.predict(NEW), model.coefficients("wald")])


def test_a_flipped_bit_in_a_chunk_index_gives_the_same_answers_or_an_error(saved):
    whole, expected, reasons = saved.read_bytes(), answers(saved), []
    # The index of `centre`, where zeros are a possible value: its count, then a chunk's size, mask, corner and address.
    node = re.search(b"TREE\x01", whole).start()
    for at in (6, 24, 28, 32, 40, 48, 49, 50, 56, 64):
        for bit in range(8):
            damaged = bytearray(whole)
            damaged[node + at] ^= 1 << bit
            saved.write_bytes(damaged)
            try:
                found = answers(saved)
            except bl.InputError as error:
                reasons.append(str(error))
            else:
                pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert re.search("blank space|centre doesn't match its checksum", " ".join(reasons))


def test_every_array_is_under_the_checksum(tmp_path):
    path = bl.fit("k ~ x + z", trial(), model="lda", seed=1).save(tmp_path / "model.nc")
    whole, listed = path.read_bytes(), description(path)["arrays"]
    assert {name.split("/")[0] for name in listed} == {"model", "mle", "posterior", "sample_stats"}
    for name in (name for name, entry in listed.items() if 0 not in entry["shape"]):
        path.write_bytes(whole)
        with h5py.File(path, "r+") as file:
            file[name][(0,) * file[name].ndim] += 1
            file.attrs["bayeslogit_format_version"] = 1  # which mustn't turn the check off
        with pytest.raises(bl.InputError, match=f"{name} doesn't match its checksum"):
            bl.load(path)


@pytest.mark.parametrize("model", ["logistic", "softmax", "lda", "qda"])
def test_the_migration_gives_the_description_that_saving_writes(model, tmp_path):
    old = DATA / f"format_1_{model}.nc"
    with h5py.File(old) as file:
        migrated = version_1.upgraded(description(old), file, old.read_bytes())
    written = description(bl.load(old).save(tmp_path / "new.nc"))
    assert json.dumps(migrated | {"written_by": ""}, sort_keys=True) == json.dumps(
        written | {"written_by": ""}, sort_keys=True
    )
    assert (bl.load(old).threshold, bl.load(old).labels, bl.load(old).units) == (0.5, {}, {})


@pytest.mark.parametrize(("sampler", "stat"), [("auto", "accepted"), ("nuts", "diverging")])
def test_xarray_reads_the_samplers_flags_as_booleans(sampler, stat, tmp_path):
    path = bl.fit("y ~ x", trial(), sampler=sampler, draws=300, seed=1).save(tmp_path / "model.nc")
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree.sample_stats[stat].dtype == bl.load(path).idata.sample_stats[stat].dtype == bool


@pytest.mark.parametrize("model", ["logistic", "lda"])
def test_a_saved_model_uses_its_own_threshold_and_words(model, tmp_path):
    data, words = trial(), {"labels": {"x": "body weight"}, "units": {"x": "kg"}}
    fit = bl.fit("y ~ x", data, model=model, seed=1)
    path = fit.save(tmp_path / "model.nc", threshold=0.2, **words)
    loaded = bl.load(bl.load(path).save(path))
    assert (fit.threshold, fit.labels) == (0.5, {})
    for one in (loaded, loaded.mle):
        assert (one.threshold, one.labels, one.units) == (0.2, *words.values())
    pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data, 0.2))
    pd.testing.assert_frame_equal(loaded.predict(data, 0.5), fit.predict(data))
    assert loaded.evaluate(data).threshold == loaded.validate(data).evaluation.threshold == 0.2
    assert loaded.sentences() == fit.sentences(**words) != fit.sentences()
    assert "body weight, per 10 kg" in str(loaded)
    for wrong in ({"threshold": 2}, {"labels": {"absent": "text"}}):
        with pytest.raises(bl.InputError):
            fit.save(path, **wrong)


@pytest.mark.parametrize(("model", "weight", "copies"), [("lda", 1, 1), ("lda", 40, 1), ("qda", 1, 3)])
def test_a_class_of_one_distinct_row_is_not_saved(model, weight, copies, tmp_path):
    data = trial().assign(w=1)
    lone = pd.concat([data, *[data[:1].assign(k="rare", w=weight)] * copies], ignore_index=True)
    with pytest.raises(bl.InputError, match="one distinct row of 'rare'"):
        bl.fit("k ~ x + g", lone, model=model, weights="w", seed=1).save(tmp_path / "model.nc")
    assert not list(tmp_path.iterdir())
    assert bl.mle("k ~ x + g", lone, weights="w").save(tmp_path / "softmax.nc").exists()
    pair = pd.concat([lone, data[1:2].assign(k="rare")], ignore_index=True)
    assert bl.mle("k ~ x + g", pair, model=model, weights="w").save(tmp_path / "model.nc").exists()


def test_no_output_replaces_the_file_that_a_model_came_from(saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    loaded, before = bl.load(saved.name), saved.read_bytes()
    monkeypatch.chdir(saved.parent.parent)
    for write in (loaded.report, loaded.validate(trial()).report, loaded.mle.validate(trial()).report):
        with pytest.raises(bl.InputError, match="overwrite"):
            write(saved)
    assert saved.read_bytes() == before


def rewrite(path, change):
    """As someone would who meant it, with a fresh checksum."""
    with h5py.File(path, "r+") as file:
        description = json.loads(file.attrs["bayeslogit"])
        change(description)
        text = json.dumps(description).encode()
        file.attrs["bayeslogit"], file.attrs["bayeslogit_sha256"] = (
            np.bytes_(text),
            np.bytes_(hashlib.sha256(text).hexdigest()),
        )


def test_a_saved_formula_runs_no_code(saved, tmp_path):
    rewrite(saved, lambda stored: stored["spec"].update(formula=f"y ~ I(open('{tmp_path}/ran', 'w'))"))
    with pytest.raises(bl.InputError):
        bl.load(saved)
    assert not (tmp_path / "ran").exists()


def test_any_edit_of_the_description_gives_a_model_or_an_error(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    junk = [None, -1, 1e300, "text", [], {}, [1, "a"], True]

    def edit(node):
        key = rng.choice(list(node)) if isinstance(node, dict) else rng.integers(len(node))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
            edit(node[key])
        else:
            node[key] = junk[rng.integers(len(junk))]

    opened = 0
    for _ in range(100):
        saved.write_bytes(whole)
        rewrite(saved, edit)
        try:
            loaded = bl.load(saved)
        except bl.InputError:
            continue
        opened += 1
        assert len(loaded.predict(NEW)) == 5
        assert loaded.formula in str(loaded)
    assert 10 < opened < 90


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_file(error, tmp_path):
    (target := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(type(error)), replacing(target) as partial:
        partial.write_text("half")
        raise error
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_no_output_replaces_the_data(tmp_path):
    trial().to_csv(data := tmp_path / "data.csv", index=False)
    (link := tmp_path / "link.csv").symlink_to(data)
    mle, before = bl.mle("y ~ x", data), data.read_bytes()
    for write in (mle.save, mle.report, mle.table().to_csv):
        with pytest.raises(bl.InputError, match="overwrite"):
            write(link)
    assert data.read_bytes() == before
