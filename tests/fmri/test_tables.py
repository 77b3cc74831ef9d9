import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxlab import InputError, deconvolve
from proxlab.apps.deconvolve.tables import series_columns
from proxlab.io.tables import read_numbers, read_table

PLAIN = "a,b\n1.5,-2\n3.25,4.5\n"


def saved(folder, content):
    (folder / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "table.csv"


def read(folder, content, **keys):
    return read_table(saved(folder, content), has_keys=True, **keys)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "My study; run 1\n" + PLAIN,
        "My study,\n,\nexported in May,\n" + PLAIN,
        "Left, right, and more\n\n" + PLAIN.replace(",", "\t"),
        "Left, right\n\n" + PLAIN,
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", ", ").replace("\n", ",\n"),
        *(PLAIN.replace(",", separator).replace(".", ",") for separator in ";\t "),
        'a,b\n"1,5",-2\n"3,25","4,5"\n',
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
        ("100,101,97\n102,99,98\n", [0, 1, 2], 2),
        ("nan,1.5\n0.5,0.1\n", [0, 1], 2),
        ("inf,1.5\n0.5,0.1\n", [0, 1], 2),
        ("1.5,2.5,ok\n0.5,0.1,moved\n", [0, 1, 2], 2),
        ("1001,1002\n0.5,0.1\n", ["1001", "1002"], 1),
        ("note,17,53\nok,0.5,0.1\n", ["note", "17", "53"], 1),
        ("0\n1000.5\n1000.7\n", ["0"], 2),
        (",0,1\n0,7,5\n1,3,2\n", ["", "0", "1"], 2),
        ('"a" "b"\n"1" 7 5\n"2" 3 2\n', ["", "a", "b"], 2),
        ("7Networks_1,7Networks_2\n1,2\n", ["7Networks_1", "7Networks_2"], 1),
        ('bold\n1\n""\n2\n', ["bold"], 3),
        ("left MT\n1\n2\n", ["left MT"], 2),
        ("My study\n\nbold\n1\n2\n\n\n", ["bold"], 2),
        ("My study\nbold\n1\n2\n", ["bold"], 2),
        ('"1001","1003"\n1002 ,998\n990 ,1004\n', ["1001", "1003"], 2),
        ("-nan,-nan\n0.5,0.1\n", [0, 1], 2),
        ("1000.0,1012.0\n1003.5,998.1\n", [0, 1], 2),
        ("0,998.5\n2,990.1\n4,985.2\n", [0, 1], 3),
        ("bold\n\n1\n\n2\n\n3\n", ["bold"], 3),
        ("t,a\n0,1.5\n2,1.1\n,\n4,1.2\n", ["t", "a"], 3),
        ("at,a\n10:00:00,1.5\n10:00:02,1.1\n", ["at", "a"], 2),
    ],
)
def test_the_header_is_told_from_the_first_frame(tmp_path, text, columns, rows):
    table = read(tmp_path, text)
    assert (list(table.columns), len(table)) == (columns, rows)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1003,998,1010\n990,1001,1004\n",
        "17,53,10\n1003,998,1010\n990,1001,1004\n",
        "1001,1002,1003\n1003,998,1010\n990,1001,1004\n",
        "1000,1012,990\n1003.5,998.1,1010.2\n990.7,1001.3,1004.9\n",
        "2100,2112,2090\n1003.5,998.1,1010.2\n990.7,1001.3,1004.9\n",
        "1002,1005,1011\n1003,998,1010\n990,1005,1004\n",
        "17.0,53.0\n1003.5,998.1\n990.7,1001.3\n",
        "-1,1,1\n1003.5,998.1,1010.2\n990.7,1001.3,1004.9\n",
        "0\n3\n1\n",
        "1000\n1003.5\n990.7\n",
        "0\n0.5\n-0.7\n",
    ],
)
def test_a_doubtful_header_is_settled_by_its_key_or_the_known_length(tmp_path, text):
    with pytest.raises(InputError, match=r"line 1 .* header=true or header=false"):
        read(tmp_path, text)
    with pytest.raises(InputError, match="name the columns"):
        read_table(tmp_path / "table.csv")
    assert [len(read(tmp_path, text, header=header)) for header in (True, False)] == [2, 3]
    assert [len(read(tmp_path, text, rows=rows)) for rows in (2, 3)] == [2, 3]


def test_a_doubtful_comma_is_settled_by_its_key(tmp_path):
    for text in ("1012,5\n998,25\n", "1,234\t987\n1,198\t1,002\n", "bold\n1012,5\n998\n", "MT, left\n12,5\n"):
        with pytest.raises(InputError, match="decimal=comma"):
            read(tmp_path, text)
    assert read(tmp_path, "1012,5\n998,25\n", decimal="comma").values.tolist() == [[1012.5], [998.25]]
    assert read(tmp_path, "1012,5\n998,25\n", decimal="point", header=False).shape == (2, 2)
    assert read(tmp_path, "1,234\t987\n1,198\t1,002\n", decimal="comma").iloc[0, 0] == 1.234


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("V1,V2\n", "no rows"),
        ("a,b\ns,mm\n1,2\n3,4\n", "line 2, column 1 holds 's'"),
        ("bold\nerror\n1\n2\n", "line 2, column 1 holds 'error'"),
        ("error,1.5\n1.5,2.5\n3.5,4.5\n", "line 1, column 1 holds 'error'"),
        ("#DIV/0!\n1.5\n2.5\n", "line 1, column 1"),
        ("-\n1.5\n2.5\n", "line 1, column 1"),
        ("\n1.5\n2.5\n", "line 1 is empty"),
        ("bold\n1,002.5\n998.5\n1,010.5\n1,001.0\n", "thousands marks"),
        ("1.002,5\n1.010,5\n1.001,0\n", "thousands marks"),
        ("1 002.5\n1 010.5\n1 001.0\n", "thousands marks"),
        ("7\n" + PLAIN, "fields"),
        (PLAIN + "7\n", "fields"),
        ("a,b\n1.5,2,3\n1.5,2,3\n", "fields"),
        (PLAIN + "#DIV/0!,1\n1,2\n", "line 4, column 1"),
        ('a,b\n"1,234.5",2\n', "'1,234.5', not a plain number"),
        ("a,b\n12%,2.5\n13%,2.5\n", "'12%', not a plain number"),
        ("a;b\n1.234;2,5\n", "not a plain number"),
        ("a,b\n1,2\n,\n3,4\n", "line 3 is empty"),
        ("bold\n1.5\n2.5\n\n3.5\n", "line 4 is empty"),
        ("bold\n\n1.5\n2.5\n3.5\n", "line 2 is empty"),
        (PLAIN.encode("utf-16"), "save it as UTF-8"),
        (PLAIN.encode("utf-16-le"), "save it as UTF-8"),
        (PLAIN.replace("a", "é").encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@given(
    st.integers(1, 4),
    st.integers(4, 9),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " ."]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from([1.0, 1000.0]),
    st.booleans(),
)
def test_what_pandas_writes_comes_back_or_names_a_key(tmp_path, columns, rows, marks, digits, level, header):
    table = pd.DataFrame(level * np.random.default_rng(rows).normal(1, 0.1, (rows, columns))).round(digits)
    text = table.to_csv(sep=marks[0], decimal=marks[1], header=header, index=False, float_format="%.8g")
    np.testing.assert_allclose(read(tmp_path, text, header=header, decimal=marks[1]), table, 1e-12)
    try:
        unaided = read(tmp_path, text)
    except InputError as refusal:
        assert "header=" in str(refusal) or "decimal=" in str(refusal)
    else:
        np.testing.assert_allclose(unaided, table, 1e-12)


@given(st.text(',;\t "\n.01a-#', max_size=24))
def test_any_text_is_a_table_or_one_line(tmp_path, text):
    try:
        assert len(read(tmp_path, text))
    except InputError as refusal:
        assert "\n" not in str(refusal) and "table.csv" in str(refusal)


@pytest.mark.parametrize(
    "text",
    [
        "0\n1.5\n\n3\n",
        "0, 1.5, 3",
        "[0, 1.5, 3]",
        "0° 1.5° 3°  # by the encoder",
        "0;1,5;3",
        "Scan of 2 May\nangle\n0\n1.5\n3\n",
        "Scan of 2 May\nangle\n0 1.5 3\n",
        ",angle\n0,0\n1,1.5\n2,3\n",
    ],
)
def test_spellings_of_one_list(tmp_path, text):
    assert read_numbers(saved(tmp_path, text)).tolist() == [0, 1.5, 3]


@pytest.mark.parametrize("text", ["0,0\n1,5\n3,0\n", "5 6\n7 8\n"])
def test_a_list_is_one_row_or_column(tmp_path, text):
    with pytest.raises(InputError, match="decimal points"):
        read_numbers(saved(tmp_path, text))


def test_the_reader_does_not_wait_for_the_libraries_of_other_files():
    check = "import sys, proxlab.io.tables; assert not {'torch', 'nibabel', 'isal'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def beside(name, clock):
    return pd.DataFrame({name: clock, "MS": np.cos(np.arange(40)), "T": np.sin(np.arange(40))})


FRAMES = np.arange(40)


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        *((name, 0.735 * FRAMES) for name in ("time", "Time [s]", "t (sec)", "Zeit/s", "onset", "", 0)),
        *((name, 735 * FRAMES) for name in ("time_ms", "timeMs", "Time (ms)", "time")),
        *((name, FRAMES + 1) for name in ("frame", "Volume #", "TR", "Unnamed: 0", "", "Nr.", "t")),
        ("time", (0.735 * FRAMES + 10).round(1)),
        ("minutes", 0.735 * FRAMES / 60),
        ("TR", np.full(40, 0.735)),
    ],
)
def test_clocks_are_no_series(name, clock):
    assert series_columns(beside(name, clock), 0.735, "it").tolist() == [1, 2]


def test_a_clock_needs_neither_a_known_name_nor_the_first_place():
    table = beside("Nr", FRAMES).assign(Zeit=300 + 2.0 * FRAMES, ramp=1000 + 0.1 * FRAMES)
    assert series_columns(table, 2, "it").tolist() == [1, 2, 4]
    table.insert(1, "Dauer", 0.8 * FRAMES)
    with pytest.raises(InputError, match=r"Dauer.* contradicts"):
        series_columns(table, 2, "it")


@pytest.mark.parametrize(
    ("name", "clock", "cause"),
    [
        ("time", 0.8 * FRAMES, "contradicts a TR of 2 s"),
        ("time", 1.0 * FRAMES, "contradicts"),
        ("Time [s]", FRAMES, "contradicts"),
        ("Time [s]", 2000 * FRAMES, "contradicts"),
        ("time_ms", 2 * FRAMES, "contradicts"),
        ("", 2.05 * FRAMES, "contradicts"),
        ("time", 2 * (FRAMES + (FRAMES > 20)), "goes from 40 to 44"),
        ("frame", FRAMES % 20, "goes from 19 to 0"),
    ],
)
def test_clocks_must_agree_with_the_tr(name, clock, cause):
    for table in (beside(name, clock), beside(name, clock).set_index(name)):
        with pytest.raises(InputError, match=cause):
            series_columns(table, 2, "it")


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
