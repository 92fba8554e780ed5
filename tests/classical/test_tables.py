"""`run` from a CSV file to a CSV file."""

import csv
from pathlib import Path

import pytest

import mil2onnx
from tests.neural_network.networks import saved

from .models import BY_INTEGER, BY_STRING, PRICES, SIZES, doubles, model, pipeline, vectorizer

CLEAN = "town,id,area\nOslo,1,50.1\nZürich,2,1500.5\n=Rome,3,60\n"
AS_SAVED = {
    "clean": CLEAN,
    "with a mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a title, and empty rows": f"Flats,,\n\n{CLEAN},,\n\n",
    "typed by hand": ' Town , ID, AREA\noslo , 1, 50.1\n"Zu\u0308rich", 2, 1.5005E+03\n=Rome, 3, 60.0',
}
REFUSED = {
    "has no column 'area'": "town\nOslo\n",
    "has the column 'area' twice": "town,area,area\nOslo,1,2\n",
    "has no rows below its header": "town,area\n",
    r"rows\.csv:3: 'town' is 'Paris', which the model refuses": "town,area\nOslo,1\nParis,2\n",
    r"rows\.csv:2: 'area' is '50 m2', which is no plain number": "town,area\nOslo,50 m2\n",
    "'1,500', which could be a decimal or thousands": 'town,area\nOslo,"1,500"\n',
    r"'1\.500', which could be a decimal or thousands": "town;area\nOslo;1.500\n",
    r"rows\.csv:2: the row has 3 cells, and the header 2": "town,area\nOslo,1,500\n",
    "cannot read .*CSV in UTF-8": CLEAN.encode("utf-16"),
}


def results(run, source, text, *flags):
    Path("rows.csv").write_bytes(text.encode())
    assert run("run", source, "--inputs", "rows.csv", "--outputs", "out.csv", *flags)[0] == 0
    with open("out.csv", encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_table_as_it_is_saved(run, tmp_path, name):
    assert results(run, saved(tmp_path, PRICES), AS_SAVED[name]) == [["y"], ["101.5"], ["203.5"], ["302.5"]]


@pytest.mark.parametrize("batch", ["any", "2"])
def test_in_batches(run, tmp_path, batch):
    assert results(run, saved(tmp_path, PRICES), CLEAN, "--batch", batch)[1:] == [["101.5"], ["203.5"], ["302.5"]]


@pytest.mark.parametrize("said", REFUSED)
def test_refusal(refused, tmp_path, said):
    Path("rows.csv").write_bytes(REFUSED[said] if isinstance(REFUSED[said], bytes) else REFUSED[said].encode())
    refused("run", saved(tmp_path, PRICES), "--inputs", "rows.csv", "--outputs", "out.csv", match=said)
    assert not Path("out.csv").exists()


def test_the_table_is_not_overwritten(refused, tmp_path):
    Path("rows.csv").write_bytes(CLEAN.encode())
    refused("run", saved(tmp_path, PRICES), "--inputs", "rows.csv", "--outputs", "rows.csv", match="overwrite an input")


def test_what_is_missing_or_unknown_is_said(run, tmp_path):
    Path("rows.csv").write_text("town,area\nOslo,\nParis,3\n")
    status, _, err = run("run", saved(tmp_path, SIZES), "--inputs", "rows.csv")
    assert status == 0 and "'area' is missing in 1 rows" in err and "such as 'Paris'" in err


def test_a_label_is_no_formula(run, tmp_path):
    heading, row = results(run, saved(tmp_path, SIZES), "town,area\nOslo,0\n")
    assert heading == ["size", "odds[-small]", "odds[large]"] and row[0] == "'-small"


def test_a_row_with_no_probabilities_gets_no_label(run, tmp_path):
    assert results(run, saved(tmp_path, SIZES), "town,area\nOslo,\n")[1] == ["", "nan", "nan"]


def test_arrays_and_dictionaries(run, tmp_path):
    words = model("dictVectorizer", {"words": BY_STRING}, {"words": BY_INTEGER}, stringToIndex={"values": ["a", "b"]})
    joined = vectorizer({"x": doubles(2), "words": BY_INTEGER}, [2, 2])
    source = saved(tmp_path, pipeline({"x": doubles(2), "words": BY_STRING}, {"row": doubles(4)}, words, joined))
    heading, *rows = results(run, source, 'x[1],x[0],words\n2,-1,"{""b"": 5}"\n4,3,\n')
    assert heading[3] == "row[3]" and rows == [["-1.0", "2.0", "0.0", "5.0"], ["3.0", "4.0", "0.0", "0.0"]]


def test_verification_takes_a_table(tmp_path):
    (tmp_path / "rows.csv").write_bytes(CLEAN.encode())
    source, given = saved(tmp_path, PRICES), {"inputs": tmp_path / "rows.csv", "test_data": tmp_path / "data"}
    report = mil2onnx.convert(source, tmp_path / "a.onnx", expected={"y": [101.5, 203.5, 302.5]}, **given)
    assert report.verdict.trials[0] == "your rows" and (tmp_path / "data/test_data_set_0").is_dir()
    assert not mil2onnx.verify(source, tmp_path / "a.onnx", expected={"y": [101.5, 203.5, 0]}, **given).verified
