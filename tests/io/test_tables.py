import csv

import numpy as np
import pytest

from pydm3d.io.tables import write_csv


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_numbers_stay_numbers_and_unknowns_are_empty(tmp_path):
    write_csv(tmp_path / "t.csv", list("abcde"), [(-3, np.float32(-0.25), 1 / 3, None, np.nan)])
    assert read(tmp_path / "t.csv")[1] == ["-3", "-0.25", "0.3333333", "", ""]


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", " =1"])
def test_formulas_stay_text(tmp_path, text):
    write_csv(tmp_path / "t.csv", [text], [[text]])
    assert read(tmp_path / "t.csv") == [[f"'{text}"], [f"'{text}"]]


def test_other_text_is_unchanged(tmp_path):
    names = ["#ff0000-1", 'a,"b"\nc', "größe"]
    write_csv(tmp_path / "t.csv", ["name"], ([name] for name in names))
    assert read(tmp_path / "t.csv")[1:] == [[name] for name in names]
