import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxlab import InputError, deconvolve
from proxlab.fmri.tables import read_table

PLAIN = "a,b\n1.5,-2\n3.25,4.5\n"


def read(folder, content):
    (folder / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(folder / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "My study; run 1\n" + PLAIN,
        "My study,\n,\nexported in May,\n" + PLAIN,
        "Left, right, and more\n\n" + PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", ", ").replace("\n", ",\n"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("-", "−").replace("\n", "\n \n") + ",\n,\n",
        '# exported\n"a" ,"b"\n"15e-1","-2"\n3.25,4.5',
    ],
)
def test_spellings_of_one_table(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), pd.DataFrame({"a": [1.5, 3.25], "b": [-2, 4.5]}))


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("1.5,2\n3,4\n", [0, 1], 2),
        ("0,0\n0.5,0.1\n", [0, 1], 2),
        ("100,101\n102,99\n", [0, 1], 2),
        ("nan,1.5\n0.5,0.1\n", [0, 1], 2),
        ("inf,1.5\n0.5,0.1\n", [0, 1], 2),
        ("1001,1002\n0.5,0.1\n", ["1001", "1002"], 1),
        ("0\n0.5\n0.7\n", ["0"], 2),
        ("7Networks_1,7Networks_2\n1,2\n", ["7Networks_1", "7Networks_2"], 1),
        ('bold\n1\n""\n2\n', ["bold"], 3),
        ("left MT\n1\n2\n", ["left MT"], 2),
    ],
)
def test_the_header_is_told_from_the_first_frame(tmp_path, text, columns, rows):
    table = read(tmp_path, text)
    assert (list(table.columns), len(table)) == (columns, rows)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\ns,mm\n1,2\n3,4\n", "line 2, column 1 holds 's'"),
        ("bold\nerror\n1\n2\n", "line 2, column 1 holds 'error'"),
        ("7\n" + PLAIN, "fields"),
        (PLAIN + "7\n", "fields"),
        (PLAIN + "#DIV/0!,1\n1,2\n", "line 4, column 1"),
        ('a,b\n"1,234.5",2\n', "'1,234.5', not a plain number"),
        ("a;b\n1.234;2,5\n", "'2,5', not a plain number"),
        ("bold\n1,5\n2,5\n", "fields"),
        ("a,b\n1,2\n,\n3,4\n", "line 3 holds separators but no values"),
        (PLAIN.encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@given(st.integers(1, 5), st.integers(2, 6), st.sampled_from(",;\t"), st.booleans())
def test_what_pandas_writes_comes_back(tmp_path, columns, rows, separator, header):
    table = pd.DataFrame(np.random.default_rng(rows).normal(size=(rows, columns)))
    np.testing.assert_array_equal(
        read(tmp_path, table.to_csv(sep=separator, header=header, index=False)), table
    )


def test_times_and_remarks_pass_through(scan):
    table = pd.DataFrame(
        {"Time": 2.0 * np.arange(80), "MT": scan[0, 0, 0], "note": "ok", "V1": scan[1, 0, 0]}
    )
    result = deconvolve(table, tr=2)
    assert list(result.activity) == list(table) and list(result.lam) == ["MT", "V1"]
    pd.testing.assert_frame_equal(result.activity[["Time", "note"]], table[["Time", "note"]])
    np.testing.assert_allclose(
        result.activity[["MT", "V1"]].T, deconvolve(scan[:2, 0, 0], tr=2).activity, 1e-6
    )
