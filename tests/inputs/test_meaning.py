"""Rows that aren't data, values that aren't values, and codes that aren't numbers."""

import ast
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslogit as bl
from bayeslogit.data import encode, prepare


def codes(table):
    return [notice.code for notice in table.notices]


def saved(frame, tmp_path, **options):
    frame.to_csv(tmp_path / "d.csv", index=False, **options)
    return tmp_path / "d.csv"


def remedy(error):
    return ast.literal_eval(re.search(r"na_values=(\{.*?\})", str(error))[1])


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([["2019", "2020", "2021"], ["f", "m"]], names=["year", "sex"]).to_frame(False)
    return table.assign(s=rng.integers(20, 90, 6), n=rng.integers(200, 400, 6))


def margin(cells, over, label):
    kept = [name for name in ("year", "sex") if name not in over]
    sums = cells.groupby(kept)[["s", "n"]].sum().reset_index() if kept else cells[["s", "n"]].sum().to_frame().T
    return sums.assign(**dict.fromkeys(over, label))


@pytest.mark.parametrize("label", ["Total", "Yhteensä", ""])
@pytest.mark.parametrize("margins", [[["sex"]], [["year", "sex"]], [["sex"], ["year"], ["year", "sex"]]])
@pytest.mark.parametrize("formula", ["s ~ year + sex", "s ~ 1"])
def test_margins_go_under_any_name_and_in_any_order(cells, tmp_path, label, margins, formula):
    rows = pd.concat([cells, *(margin(cells, over, label) for over in margins)]).sample(frac=1, random_state=0)
    table = prepare(formula, saved(rows, tmp_path), trials="n")
    assert table.totals.tolist() == [(cells.n - cells.s).sum(), cells.s.sum()]
    assert codes(table) == ["total_row"]


def test_subtotals_with_a_grand_total(cells, tmp_path):
    parts = [part for _, year in cells.groupby("year") for part in (year, margin(year, ["sex"], "zusammen"))]
    path = saved(pd.concat([*parts, margin(cells, ["year", "sex"], "alle")]), tmp_path)
    table = prepare("s ~ year + sex", path, trials="n")
    assert (table.n_rows, table.spec.predictors["year"].levels) == (6, None)
    assert encode(table.spec, path, labelled=True).block.counts.sum() == cells.n.sum()


def test_a_table_of_frequencies_loses_its_margins(tmp_path):
    counts = pd.crosstab(np.repeat(list("abc"), [31, 47, 22]), np.arange(100) % 3 == 0, margins=True)
    rows = counts.stack().rename("n").rename_axis(["g", "y"]).reset_index()
    assert prepare("y ~ g", saved(rows, tmp_path), weights="n").totals.tolist() == [66, 34]


def test_real_rows_are_all_but_never_taken_for_totals():
    rng, lost = np.random.default_rng(0), 0
    for _ in range(300):
        n = np.array([2, 1, 1]) * rng.integers(10, 60)  # a control arm as large as the others together
        lost += prepare("s ~ arm", {"arm": list("abc"), "s": rng.binomial(n, 0.3), "n": n}, trials="n").n_rows < 3
        w = {"g": list("aabbcc"), "y": [0, 1] * 3, "w": rng.integers(1, 9, 6)}
        lost += prepare("y ~ g", w, weights="w").n_rows < 6
    assert lost == 0


def test_a_level_called_total_stays():
    data = {"surgery": ["partial", "subtotal", "total"], "died": [3, 5, 19], "n": [40, 50, 45]}
    assert prepare("died ~ surgery", data, trials="n").n_rows == 3


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_descriptions_and_notes(births, tmp_path, suffix):
    questions = pd.DataFrame([[f"What is your {name}?" for name in births]], columns=births.columns)
    notes = pd.DataFrame({"low": ["Source: the register", "* provisional"]})
    means = pd.DataFrame({"low": ["Mean"], "age": [30.5], "weight": [2900.5]})
    rows, path = pd.concat([questions, births.astype(object), means, notes]), tmp_path / f"d{suffix}"
    (rows.to_csv if suffix == ".csv" else rows.to_excel)(path, index=False)
    table = prepare("low ~ age + race", path)
    assert (table.n_read, codes(table)) == (60, ["descriptions", "notes", "total_row"])
    np.testing.assert_array_equal(table.sample.values["age"], births["age"])


@pytest.mark.parametrize(("column", "token"), [("age", 999), ("age", -99), ("age", "."), ("low", "?"), ("low", 99)])
def test_the_remedy_for_a_missing_code_drops_only_its_rows(births, tmp_path, column, token):
    births = births.astype(object).assign(weight=[999, -99, 99] * 20)
    births.loc[:2, column] = token
    births.loc[3, "race"] = "NA"
    births.loc[4, "low"] = 0 if column == "age" else births.loc[4, "low"]
    path, formula = saved(births, tmp_path), "low ~ age + weight + race"
    with pytest.raises(bl.InputError, match="na_values") as error:
        prepare(formula, path)
    assert prepare(formula, path, na_values=remedy(error.value)).dropped == {column: 3, "race": 1}


def test_true_values_and_placeholders_can_be_kept(births):
    births.loc[:2, ["age", "race"]] = 999, "?"
    table = prepare("low ~ age + race", births, na_values={"age": []})
    assert (table.n_rows, codes(table)) == (60, ["placeholder"])
    assert codes(prepare("low ~ age", births.assign(age=np.arange(40, 100)))) == []


def test_a_list_of_tokens_makes_no_level_of_na_in_silence(births, tmp_path):
    births.loc[:5, "race"] = "NA"
    (notice,) = prepare("low ~ race", path := saved(births, tmp_path), na_values=[-9]).notices
    assert remedy(notice.message) == {".": ["-9"], "race": ["NA"]}
    assert prepare("low ~ race", path, na_values=remedy(notice.message)).n_rows == 54


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["20-", "30-", "40-"], ("20-", "30-", "40-")),
        (["(1)", "(2)"], ("(1)", "(2)")),
        (["01", "1", "001"], ("001", "01", "1")),
        (["1", "1,3", "1,2,3"], ("1", "1,2,3", "1,3")),
        (["Yes", "Yes.", "Ｙｅｓ", "Yes", "no"], ("no", "Yes")),
        (["12.50-", "3", "(4.25)"], None),
    ],
)
def test_codes_are_levels(tmp_path, cells, levels):
    path = saved(pd.DataFrame({"y": np.repeat([0, 1], 2 * len(cells)), "x": cells * 4}), tmp_path)
    assert prepare("y ~ x", path).spec.predictors["x"].levels == levels


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["1", "1,2", "2,5", "0,75", "1.5", "Total", "", "NA", "9,999"]), min_size=6, max_size=6)
)
def test_an_unused_column_never_changes_a_number(tmp_path_factory, unused):
    x = [1.234, 25.125, 3.001, 7.777, 1.501, 2.002]
    path = saved(pd.DataFrame({"y": [0, 1] * 3, "x": x, "other": unused}), tmp_path_factory.mktemp("unused"))
    try:
        assert prepare("y ~ x", path).sample.values["x"].tolist() == x
    except bl.InputError as error:  # only a column of decimal commas may raise a doubt
        assert "decimal=" in str(error)
        assert len({cell for cell in unused if "," in cell}) > 1


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d%b%Y", "%d-%b-%y", "%B %d, %Y"]
)
@pytest.mark.parametrize("time", ["", " %H:%M", " %I:%M:%S %p"])
def test_dates_in_any_spelling(tmp_path, spelling, time):
    moments = pd.Timestamp("2019-12-25") + pd.to_timedelta(np.arange(40) * (7.25 if time else 7), "D")
    frame = pd.DataFrame({"y": [0, 1] * 20, "on": moments})
    table = prepare("y ~ on", saved(frame, tmp_path, date_format=spelling + time))
    days = (moments - pd.Timestamp("1970")) / pd.Timedelta(days=1)
    np.testing.assert_allclose(table.sample.values["on"], days, rtol=0, atol=1e-9)
    np.testing.assert_allclose(encode(table.spec, frame).block.values["on"], days, rtol=0, atol=1e-9)
    alone = encode(table.spec, {"on": moments[2].strftime(spelling + time)})  # 8 January, or 1 August
    assert alone.block.values["on"] == pytest.approx([days[2]])


def test_dates_are_spoken_of_as_dates(births):
    mle = bl.mle("low ~ on * race", births.assign(on=pd.date_range("2010-01-01", periods=60, freq="MS")))
    assert "race[other] | on=2012-03-01" in mle.odds_ratios(at={"on": "2012-03-01"}).index
    assert "per year" in str(mle.table(per={"on": 365.25}))
    assert "2010-01-01 to 2014-12-01" in mle.predict({"on": "2020-01-01", "race": "white"})["note"].item()


@pytest.mark.parametrize("suffix", [".dta", ".sav"])
def test_a_label_annotates_a_code(tmp_path, suffix):
    frame = pd.DataFrame({"y": [1, 2] * 30, "agree": [1, 2, 3, 4, -9] * 12, "age": [*range(31, 90), 90]})
    scale = {1: "no", 2: "somewhat", 3: "somewhat", 4: "very", -9: "Refused"}
    values = {"y": {1: "Ill", 2: "Well"}, "agree": scale, "age": {90: "90 or older"}}
    write, path = getattr(pyreadstat, f"write_{suffix[1:]}"), tmp_path / f"d{suffix}"
    write(frame, path, variable_value_labels=values, column_labels={"age": "Age at entry"})
    by_code = bl.mle("y ~ .", path, na_values=[-9], event=1, reference={"agree": 4})
    by_label = bl.mle("y ~ .", path, na_values=["Refused"], event="Ill", reference={"agree": "very"})
    pd.testing.assert_frame_equal(by_code.coefficients(), by_label.coefficients())
    assert list(by_code.coefficients().index[1:]) == ["agree[no]", "agree[somewhat (2)]", "agree[somewhat (3)]", "age"]
    loaded = bl.load(by_code.save(tmp_path / "m.nc"))
    assert loaded.labels == {"age": "Age at entry"}
    np.testing.assert_array_equal(loaded.predict(frame)["p[Ill]"], by_code.predict(path)["p[Ill]"])


def test_a_sas_transport_file(births, tmp_path):
    pyreadstat.write_xport(births[["low", "age"]], tmp_path / "d.xpt", file_format_version=5)
    np.testing.assert_array_equal(prepare("low ~ age", tmp_path / "d.xpt").sample.values["age"], births["age"])


def test_a_workbook_with_merged_cells_two_header_rows_and_percentages(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["y", "arm", "dose"])
    book.active.append([0, "stale", 1])
    sheet, book.active.sheet_state = book.create_sheet("data"), "hidden"
    for row in [["y", "Treatment", None], [None, "arm", "dose"], *([k % 2, "ab"[k // 3], k / 8] for k in range(6))]:
        sheet.append(row)
    for cells in ("A1:A2", "B1:C1", "B3:B5", "B6:B8"):
        sheet.merge_cells(cells)
    for cell in sheet["C"][2:]:
        cell.number_format = "0.0%"
    book.save(tmp_path / "d.xlsx")
    for data in (tmp_path / "d.xlsx", bl.read(tmp_path / "d.xlsx", header=[1, 2])):
        values = prepare("y ~ arm + dose", data).sample.values
        assert (values["arm"].tolist(), values["dose"].tolist()) == ([0, 0, 0, 1, 1, 1], [12.5 * k for k in range(6)])
    fractions = prepare("y ~ dose", {"y": [0, 1], "dose": [0.1, 0.9]}).spec
    assert encode(fractions, tmp_path / "d.xlsx").block.values["dose"].tolist() == [k / 8 for k in range(6)]


def test_parquet(births, tmp_path):
    expected = prepare("low ~ .", births).spec
    births.rename_axis("mother").iloc[::-1].to_parquet(tmp_path / "d.parquet", index=True)
    assert prepare("low ~ .", tmp_path / "d.parquet").spec.columns == expected.columns
    births.to_parquet(tmp_path / "folder", partition_cols=["visits"])
    assert prepare("low ~ .", tmp_path / "folder").spec.predictors == expected.predictors
    for ordered, levels in ((True, ("low", "high")), (False, ("high", "low"))):
        dose = pa.DictionaryArray.from_arrays([0, 1, 1, 0], ["low", "high"], ordered=ordered)
        pq.write_table(pa.table({"y": [0, 1, 0, 1], "dose": dose}), tmp_path / "d.parquet")
        assert prepare("y ~ dose", tmp_path / "d.parquet").spec.predictors["dose"].levels == levels
    max((tmp_path / "folder").rglob("*.parquet")).write_bytes(b"PAR1")
    with pytest.raises(bl.InputError, match="can't be read"):
        prepare("low ~ .", tmp_path / "folder")


def test_a_file_with_no_header(births, tmp_path):
    path = saved(births, tmp_path, header=False)
    assert prepare("V1 ~ V2", path).n_rows == prepare("V1 ~ .", bl.read(path, header=0)).n_rows == 60
    with pytest.raises(bl.InputError, match="looks like data"):
        prepare("low ~ age", path)


def test_margins_go_from_a_very_long_table():
    parts = np.random.default_rng(0).integers(1, 50, (120_000, 2))
    counts = np.column_stack([parts, parts.sum(axis=1)]).ravel()
    rows = {"y": np.repeat([0, 1], 180_000), "sex": np.tile([1, 2, 0], 120_000), "n": counts}
    rows["area"] = np.repeat(np.arange(120), 3000)
    assert prepare("y ~ 1", rows, weights="n").totals.sum() == parts.sum()


def test_a_plot_along_dates_shows_dates():
    data = {"y": np.arange(200) % 3 == 0, "seen": pd.date_range("2019-01-01", periods=200, freq="W")}
    figure = bl.mle("y ~ seen", data).plot("risk", "seen")
    assert "2021" in [label.get_text() for label in figure.axes[0].get_xticklabels()]


@pytest.mark.parametrize("label", ["Persons", "Yhteensä"])
@pytest.mark.parametrize("form", ["blank", "percent", "share"])
def test_margins_go_when_their_parts_are_blank_or_rounded(cells, tmp_path, label, form):
    rows = pd.concat([cells, margin(cells, ["sex"], label)], ignore_index=True)
    share = rows.s / rows.n
    typed = {"blank": rows.s.mask(rows.index == 0), "percent": share.map("{:.0%}".format), "share": share.round(2)}
    table = prepare("s ~ year", saved(rows.assign(s=typed[form]), tmp_path), trials="n")
    assert table.totals.sum() == cells.n[int(form == "blank") :].sum()


def test_a_pivot_tables_outline_is_named(cells, tmp_path):
    with pytest.raises(bl.InputError, match="pivot table"):
        prepare("s ~ year", saved(cells.assign(year=cells.year.mask(cells.sex == "m")), tmp_path), trials="n")


@pytest.mark.parametrize("footer", [["sum"], ["median"], ["mean", "median", "min", "max"]])
@pytest.mark.parametrize("left", ["y", "I(weight > median(weight))"])
def test_summaries_are_known_by_their_figures(births, tmp_path, footer, left):
    cases = births[["race", "age", "weight"]].assign(y=births.low)
    rows = pd.concat([cases, cases.iloc[:, 1:].agg(footer).round(2).assign(race=footer)])
    assert prepare(f"{left} ~ age", saved(rows, tmp_path)).n_read == len(cases)


def test_one_last_case_called_total_stays(births, tmp_path):
    rows = births.assign(race=["partial"] * (len(births) - 1) + ["total"])
    assert prepare("low ~ age", saved(rows, tmp_path)).n_rows == len(births)


def test_survey_monkeys_second_row(births, tmp_path):
    rows = pd.concat([pd.DataFrame({"race": ["Response"]}), births[["race", "low", "age"]]])
    assert prepare("race ~ age", saved(rows, tmp_path)).n_read == len(births)


def labelled(tmp_path, codes, labels):
    frame = pd.DataFrame({"y": np.arange(120) % 7 < 3, "k": np.resize(codes, 120)}, dtype=float)
    pyreadstat.write_sav(frame, str(tmp_path / "d.sav"), variable_value_labels={"k": labels})
    return tmp_path / "d.sav"


def test_a_refusal_is_never_a_number(tmp_path):
    path = labelled(tmp_path, [1, 2, 3, 99], {1: "Disagree", 2: "Neither", 3: "Agree", 99: "Refused"})
    with pytest.raises(bl.InputError, match="Refused") as error:
        bl.mle("y ~ as.numeric(k)", path)
    mle = bl.mle("y ~ as.numeric(k)", path, na_values=remedy(error.value))
    assert (mle.n_rows, mle.predict({"k": 99})["note"][0]) == (90, "k is missing")


def test_a_label_that_is_anothers_code_is_ambiguous(tmp_path):
    path = labelled(tmp_path, [1, 2, 3, 3], {1: "0", 2: "1", 3: "2"})
    for option in ({"na_values": {"k": [2]}}, {"reference": {"k": 2}}):
        with pytest.raises(bl.InputError, match=r"'2 \(3\)' or '1 \(2\)'"):
            bl.mle("y ~ k", path, **option)
    assert bl.mle("y ~ k", path, na_values={"k": ["2 (3)"]}).n_rows == 60
    mle = bl.mle("y ~ k", path, reference={"k": "2 (3)"})
    assert list(mle.odds_ratios().index) == ["k[0]", "k[1]"]
    assert mle.predict({"k": "1 (2)"})["p[1]"][0] == mle.predict(path)["p[1]"][1]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d"])
def test_a_placeholder_day_is_refused_with_a_remedy_that_works(tmp_path, spelling):
    days = pd.Series([*pd.date_range("2020-01-01", periods=60, freq="W"), *pd.to_datetime(["1900-01-01"] * 3)])
    rows = pd.DataFrame({"y": np.arange(63) % 3 == 0, "day": days})
    path = saved(rows.assign(day=days.dt.strftime(spelling)), tmp_path)
    with pytest.raises(bl.InputError, match="1900-01-01 in 3 rows") as error:
        bl.mle("y ~ day", path)
    mle = bl.mle("y ~ day", path, na_values=remedy(error.value))
    pd.testing.assert_frame_equal(mle.coefficients(), bl.mle("y ~ day", rows[:60]).coefficients())
    assert mle.predict(path)["p[True]"].count() == 60


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ([-1, 18, 40, 79], ["missing_code"]),
        ([1, 2, 3, 4, 5, 7, 9], ["missing_code"]),
        (["-99", "north", "south"], ["placeholder"]),
        (["Y", "Yes", "no"], ["similar_levels"]),
        ([-2, -1, 0, 1, 2], []),
        ([0, 1, 2, 3, 5, 8], []),
    ],
)
def test_small_codes_are_named(values, said):
    assert codes(prepare("y ~ x", {"y": np.arange(420) % 11 < 5, "x": np.resize(values, 420)})) == said
