"""Files as people save them give the clean frame's result, or say what is ambiguous."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bayeslogit.data import encode, prepare
from bayeslogit.errors import InputError
from bayeslogit.reading import open_source, read
from bayeslogit.reading import text as text_files

FORMULA = "low ~ age + weight + change + race + town + smoke"


def read_chunks(data, size=2**22, wanted=("x",)):
    return open_source(data, wanted).chunks(size)


def assert_same(data, births):
    got, expected = prepare(FORMULA, data), prepare(FORMULA, births)
    assert (got.spec.columns, got.n_read) == (expected.spec.columns, len(births))
    np.testing.assert_array_equal(got.sample.counts, expected.sample.counts)
    # At scoring, a row of units is answered for with a note, and so isn't among the usable rows.
    chunks = [encode(expected.spec, chunk).block for chunk in read_chunks(data, 700, list(expected.spec.predictors))]
    for name, values in expected.sample.values.items():
        np.testing.assert_array_equal(got.sample.values[name], values)
        np.testing.assert_array_equal(np.concatenate([block.values[name] for block in chunks]), values)


def written(tmp_path, text, name="data.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def formatted(frame, pattern, marks=",."):
    swap = str.maketrans(",.", marks)
    return frame.assign(
        **{name: [pattern.format(x).translate(swap) for x in frame[name]] for name in ("weight", "change")}
    )


FORMS = {
    "plain": csv,
    "semicolons and decimal commas": lambda d: csv(d, sep=";", decimal=","),
    "quoted decimal commas": lambda d: csv(d, decimal=","),
    "tabs": lambda d: csv(d, sep="\t"),
    "bars": lambda d: csv(d, sep="|"),
    "byte-order mark and Windows line ends": lambda d: "\ufeff" + csv(d, lineterminator="\r\n"),
    "old Mac line ends": lambda d: csv(d, lineterminator="\r"),
    "DOS end-of-file mark": lambda d: csv(d.drop(columns="visits").iloc[:, ::-1]).rstrip() + "\x1a",
    "blank rows": lambda d: csv(d).replace("\n", "\n\n,,,,,,,\n  \n"),
    "separator after the header": lambda d: csv(d).replace("\n", ",\n", 1),
    "title": lambda d: "Births, by mother\n\nExported,2020\n" + csv(d),
    "title from a spreadsheet": lambda d: "Births;;;;;;;\r\n;;;;;;;\r\n" + csv(d, sep=";", lineterminator="\r\n"),
    "separator line": lambda d: "sep=;\n" + csv(d, sep=";"),
    "comments": lambda d: "# made by a script\n" + csv(d) + "# end\n",
    "padding": lambda d: csv(d).replace(",", " , "),
    "padded quotes": lambda d: csv(d, quoting=1).replace(",", ", "),
    "trailing separators": lambda d: csv(d).replace("\n", ",\n"),
    "row names from R": lambda d: csv(d, index=True, index_label=False),
    "row names from pandas": lambda d: csv(d, index=True),
    "thousands and currency": lambda d: csv(formatted(d, "${:,.2f}")),
    "European thousands": lambda d: csv(formatted(d, "{:,.2f} €", ".,"), sep=";"),
    "spaced thousands": lambda d: csv(formatted(d, "{:,.2f}", "\u202f,"), sep=";"),
    "percent": lambda d: csv(formatted(d, "{}%")),
    "typographic minus": lambda d: csv(d).replace("-", "−"),
    "decomposed accents": lambda d: csv(d).replace("ü", "u\u0308"),
    "upper-case header": lambda d: csv(d.rename(columns=str.upper)),
    "cells of several lines": lambda d: csv(d.assign(remark='said "no",\nthen; left')),
    "Western Excel's encoding": lambda d: csv(d).encode("cp1252"),
    "Excel's Unicode text": lambda d: csv(d, sep="\t").encode("utf-16"),
    "title as wide as the table": lambda d: "a,b,c,d,e,f,g,h\n" + csv(d),
    "aligned with spaces": lambda d: d.assign(town='"' + d["town"] + '"').to_string(index=False),
    "units under the header": lambda d: csv(d).replace("\n", "\n-,years,g,-,-,-,-,-\n", 1),
    "inch marks": lambda d: csv(d.assign(size="5in")).replace("5in", '5"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(births, tmp_path, form):
    assert_same(written(tmp_path, FORMS[form](births)), births)


@pytest.mark.parametrize("name", ["d.csv.gz", "d.tsv.bz2", "d.csv.xz", "d.csv.zip", "d.parquet", "d.xlsx"])
def test_formats(births, tmp_path, name):
    path = tmp_path / name
    getattr(births, {".parquet": "to_parquet", ".xlsx": "to_excel"}.get(path.suffix, "to_csv"))(path)
    assert_same(path, births)
    assert prepare(FORMULA, str(path)).source == name
    with pytest.raises(InputError, match="can't be read"):
        prepare(FORMULA, written(tmp_path, path.read_bytes()[:300], name))


def test_sheets(births, tmp_path):
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        pd.DataFrame({"About": ["nothing"]}).to_excel(book, sheet_name="notes", index=False)
        pd.DataFrame({"Births in 2020": []}).to_excel(book, sheet_name="rows", index=False)
        births.to_excel(book, sheet_name="rows", startrow=3, startcol=2, index=False)
    assert_same(read(tmp_path / "d.xlsx", sheet="rows"), births)
    assert_same(read(tmp_path / "d.xlsx", sheet=2), births)
    assert [notice.code for notice in prepare(FORMULA, tmp_path / "d.xlsx").notices] == ["sheet"]
    with pytest.raises(InputError, match="Nearest: 'rows'"):
        prepare(FORMULA, read(tmp_path / "d.xlsx", sheet="row"))


def test_numbers_typed_as_text_in_a_sheet(tmp_path):
    columns = {"y": [0, 1], "a": ["1.234,0", "950"], "b": ["2,5", 1.125], "c": [1.5, "#DIV/0!"]}
    pd.DataFrame(columns).to_excel(tmp_path / "d.xlsx", index=False)
    values = prepare("y ~ a + b", tmp_path / "d.xlsx").sample.values
    assert (values["a"].tolist(), values["b"].tolist()) == ([1234, 950], [2.5, 1.125])
    with pytest.raises(InputError, match="#DIV/0!"):
        prepare("y ~ c", tmp_path / "d.xlsx")


@pytest.mark.parametrize(("name", "write"), [("d.dta", pyreadstat.write_dta), ("d.sav", pyreadstat.write_sav)])
def test_value_labels(tmp_path, name, write):
    frame = pd.DataFrame({"y": [1, 2] * 6, "dose": [1, 2, 3] * 4, "age": [*range(20, 31), 99]})
    labels = {"y": {1: "Yes", 2: "No"}, "dose": {1: "low", 2: "medium", 3: "high"}, "age": {99: "refused"}}
    write(frame, tmp_path / name, variable_value_labels=labels)
    with pytest.raises(InputError, match="refused"):
        prepare("y ~ .", tmp_path / name)
    table = prepare("y ~ .", tmp_path / name, na_values=["refused"])
    assert table.spec.columns == ("Intercept", "dose[medium]", "dose[high]", "age")
    assert (table.spec.outcome.event, table.totals.tolist()) == ("Yes", [5, 6])


@pytest.mark.parametrize(
    ("text", "message", "options", "values"),
    [
        ("y;x\n0;1,234\n1;2,500\n", "decimal=", {"decimal": ","}, [1.234, 2.5]),
        ("y;x\n0;1,234\n1;2,500\n", "decimal=", {"decimal": "."}, [1234, 2500]),
        ("y;x\n0;1.234\n1;25\n", "decimal=", {"decimal": ","}, [1234, 25]),
        ("y\tx\tz\n0\t1,234\t1.5\n1\t25\t2.5\n", "decimal=", {"decimal": "."}, [1234, 25]),
        ("y;x;z\n0;1.234;0,5\n1;25;2,25\n", "decimal=", {"decimal": ","}, [1234, 25]),
        ("y;x\n0;1,3\n1;3\n", "several answers", {"decimal": ","}, [1.3, 3]),
        ("y:x\n0:1\n1:2\n", "separator=", {"separator": ":"}, [1, 2]),
        ("y,x\n0,02/01/1970\n1,03/01/1970\n", "dates=", {"dates": "dmy"}, [1, 2]),
        ("y,x\n0,02/01/1970\n1,03/01/1970\n", "dates=", {"dates": "mdy"}, [31, 59]),
    ],
)
def test_an_option_settles_what_is_ambiguous(tmp_path, text, message, options, values):
    path = written(tmp_path, text)
    with pytest.raises(InputError, match=message):
        prepare("y ~ x", path)
    assert prepare("y ~ x", read(path, **options)).sample.values["x"].tolist() == values


def test_the_decimal_mark_at_scoring(tmp_path):
    spec = prepare("y ~ x", written(tmp_path, "y;x\n0;1,234\n1;2,5\n")).spec
    for text, value in [
        ("x;z\n1,234;a\n", 1.234),
        ("x,z\n1.234,a\n", 1.234),
        ('x,z\n"1,234",a\n', 1234),
        ("x\n1,5\n", 1.5),
    ]:
        assert encode(spec, written(tmp_path, text)).block.values["x"].tolist() == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("y,x\n", "no rows"),
        ("y,x\n0,1\n1,2,3\n0,4\n", "'1,2,3'"),
        ('y,x\n0,a\n1,"b\n0,a\n1,b\n', "never closed"),
        ("y,x\n0,1.5\n1,#DIV/0!\n", "data row 2"),
        ("y,x,x\n0,1,2\n1,2,3\n", "2 columns called"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        prepare("y ~ x", written(tmp_path, text))


def test_a_misspelt_path(tmp_path):
    written(tmp_path, "y\n0\n1\n")
    with pytest.raises(InputError, match=r"Nearest: 'data\.csv'"):
        prepare("y ~ 1", tmp_path / "dta.csv")


def test_na_is_missing_and_none_is_a_level(tmp_path):
    path = written(tmp_path, "y,market\n0,EU\n1,None\n0,NA\n1,\n")
    default, kept = prepare("y ~ market", path), prepare("y ~ market", path, na_values=[""])
    assert default.spec.predictors["market"].levels == ("EU", "None")
    assert any("market" in notice.message and "na_values" in notice.message for notice in default.notices)
    assert kept.spec.predictors["market"].levels == ("EU", "NA", "None")


def test_a_row_of_totals_is_left_out_unless_it_is_a_level(tmp_path):
    table = prepare("y ~ x", written(tmp_path, "site,y,n,x\na,1,4,1\nb,2,4,2\nTotal,3,8,3\n"), trials="n")
    assert (table.n_rows, [notice.code for notice in table.notices]) == (2, ["total_row"])
    assert prepare("y ~ knee", written(tmp_path, "y,knee\n0,Total\n1,Partial\n1,Total\n")).n_rows == 3


def test_a_label_far_down_keeps_the_spelling_of_those_above(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 64)
    path = written(tmp_path, "y,g\n" + "0,01\n1,02\n" * 100 + "1,x\n")
    assert prepare("y ~ g", path).spec.predictors["g"].levels == ("01", "02", "x")


def test_a_row_of_empty_cells_is_answered_for_at_scoring(tmp_path):
    path = written(tmp_path, "y,x\n0,1\n,\n1,2\n")
    table = prepare("y ~ x", path)
    assert (table.n_read, table.notices) == (2, ())
    for data in (path, *read_chunks(path)):
        assert list(encode(table.spec, data).notes) == ["", "x is missing", ""]


def test_chunks_keep_cells_as_typed(tmp_path):
    chunks = list(read_chunks(written(tmp_path, "id;x \n" + "00123;1,50\nNA;\n" * 20), size=50))
    frame = pd.concat(chunk.frame for chunk in chunks)
    assert len(chunks) > 3
    assert frame.to_dict("list") == {"id": ["00123", "NA"] * 20, "x ": ["1,50", ""] * 20}
    assert list(frame.index) == list(range(40))
    assert {chunk.separator for chunk in chunks} == {";"}


@settings(max_examples=200, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from([*',;\t\n\r" .#%\0-', "0", "1", "y", "x", "NA", "\n0,1", "\n1,2", "é"])), st.booleans())
def test_any_text_gives_a_table_or_an_input_error(tmp_path, parts, headed):
    path = written(tmp_path, "y,x\n0,3\n1,4\n" * headed + "".join(parts))
    try:
        table = prepare("y ~ .", path)
    except InputError:
        return
    assert encode(table.spec, path, labelled=True).usable.sum() == table.n_rows
