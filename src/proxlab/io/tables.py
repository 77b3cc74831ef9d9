"""Text files of numbers, as people and spreadsheets save them. What could be read in two ways is refused.

pandas reads the values. This module settles its arguments: the separator, the decimal mark and the header.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from proxlab.errors import InputError, require
from proxlab.io.table_lines import MISSING, NUMBER, SHAPE, Line, read_lines, separator_of, split_header

DECIMAL_MARKS = {None: None, "point": ".", ".": ".", "comma": ",", ",": ","}
WITH_DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?(e[+-]?\d+)?", re.IGNORECASE)
WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
IN_GROUPS = re.compile(r"[+-]?([1-9]\d{0,2})([,. ])\d{3}(\2\d{3})*([.,]\d+)?")
"""Such as 1,234.5, 1.234,5 and 1 234.5."""
LABEL = re.compile(r"-?\d+(\.0)?")
"""A region's number, also as it is written from an atlas of floats."""
REMARK = re.compile(r"[^\W\d]|\d+:\d\d|\d+[/.-]\d+[/.-]\d")
"""How a word, a time of day or a date begins. Other text, such as 12%, was meant as a number."""
BRIGHTEST = 3
"""How many times brighter or darker than the rest a first frame may be, as a dummy volume is."""
TITLE = re.compile(r'"?[^\W\d][^,]*')
"""Words above a list. Those with a comma stay, as they may name an index and a column."""
DECORATION = re.compile(r"[\[\]°']|\s#.*")
"""What may stand around the numbers of a list, a comment at the end of a line included."""


class AmbiguityError(InputError):
    """Two readings, and how to settle them: by a key or, where the user has none, by a change to the file."""

    def __init__(self, readings: str, by_key: str, by_edit: str) -> None:
        super().__init__(readings)
        self.by_key, self.by_edit = by_key, by_edit


def read_table(
    path: Path,
    header: bool | None = None,
    decimal: str | None = None,
    *,
    rows: int | None = None,
    has_keys: bool = False,
    records: bool = False,
) -> pd.DataFrame:
    """Missing cells are NaN, and a column of words stays text. Without a header the columns are 0, 1, …

    `header` and `decimal` are needed only where the file leaves them open; `has_keys` says that the user can
    set them, so that a refusal names them. `rows`, how many there should be, also settles a doubtful header.
    Rows that are `records`, such as events, may hold any text and be spaced by empty rows.
    """
    require(header is None or isinstance(header, bool), f"header={header} must be true or false")
    require(decimal in list(DECIMAL_MARKS), f"decimal={decimal} must be point or comma")
    lines = read_lines(path)
    with _naming(path, has_keys):
        return _table(lines, header, DECIMAL_MARKS[decimal], rows, records=records)


def read_numbers(path: Path) -> np.ndarray:
    """One row of numbers, or one column with or without a row index. Brackets and degree signs may stay."""
    lines = [Line(number, DECORATION.sub("", text).strip(" ")) for number, text in read_lines(path)]
    lines = list(dropwhile(lambda line: line.empty or line.text == '""' or TITLE.fullmatch(line.text), lines))
    with _naming(path, has_keys=False):
        table = _table(lines, None, None, None, plain_list=True).select_dtypes("number")
        if len(table) > 1 and table.shape[1] == 2 and _counts(table.iloc[:, 0].to_numpy()):
            table = table.iloc[:, 1:]
        require(1 in table.shape, "it must be one column or one row of numbers, with decimal points")
    return table.to_numpy(float).ravel()


@contextmanager
def _naming(path: Path, has_keys: bool) -> Iterator[None]:
    try:
        yield
    except AmbiguityError as doubt:
        raise InputError(f"{path}: {doubt}; {doubt.by_key if has_keys else doubt.by_edit}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _table(
    lines: list[Line],
    header: bool | None,
    decimal: str | None,
    rows: int | None,
    plain_list: bool = False,
    records: bool = False,
) -> pd.DataFrame:
    """In a `plain_list`, numbers never name a column and blank lines mean nothing."""
    require(any(not line.empty for line in lines), "it is empty")
    numeric = [line for line in lines if re.search(r"\d", line.text)]
    require(numeric, "it holds no rows of numbers")
    # A typical row of values: well below any titles, and the fullest of a few, since one may lack some.
    sample = max(numeric[2 * len(numeric) // 3 :][:5], key=lambda line: sum(map(str.isdigit, line.text)))
    separator = separator_of(sample)
    if separator == "," and decimal == "," and '"' not in sample.text:
        separator = ";"  # so that the one column stays whole
    names, body = split_header([line for line in lines if not line.empty], sample, separator)
    if names and header is False:
        raise InputError(f"header=false, but line {names.number} holds words above numbers")
    if header and not names:
        names, *body = body
    require(body, "it holds column names but no rows")

    # The comma in a name such as "Signal, raw" does not show that there are two columns.
    several_names = names and len(names.cells(separator)) > 1 and ", " not in names.text
    if decimal is None and not several_names:
        _refuse_what_may_be_one_column(body, separator)
    decimal = decimal or _decimal_mark(body, separator)
    table = _values(body, separator, decimal)
    if not records:
        for column in table.select_dtypes(exclude="number"):
            _require_remarks(table[column].dropna(), body, decimal)
        require(table.select_dtypes("number").shape[1], "it holds no rows of numbers")
    undecided = header is None and not names and not plain_list and rows != len(table)
    if undecided and _numbers_are_names(body, separator, table, rows):
        names, *body = body
        table = table[1:].reset_index(drop=True)
    if not plain_list and not records and rows != len(table):
        _refuse_empty_rows(lines, names, body, table)
    if names:
        table = _named(table, names, separator)
    # A separator at the end of each line makes a column with neither a name nor a value.
    spare = table.isna().all().to_numpy() & [not (names and name) for name in table.columns]
    return table.loc[:, ~spare]


def _refuse_what_may_be_one_column(body: list[Line], separator: str) -> None:
    """The separator may instead mark the decimals or thousands of one number a line."""
    divided = [line for line in body if separator in line.text]
    if not divided:
        return
    readings = f"line {divided[0].number}, {divided[0].text}, may be one number or two"
    if all(WITH_DECIMAL_COMMA.fullmatch(line.text) or line.text in MISSING for line in body):
        raise AmbiguityError(
            readings,
            "set decimal=comma for one, or decimal=point for two",
            "write decimal points, or name each column in a header",
        )
    grouped = [IN_GROUPS.fullmatch(line.text) for line in divided]
    # Thousands repeat from row to row, where a first column of times or indexes would not.
    if all(grouped) and len({number[1] for number in grouped if number}) < len(divided) / 2:
        raise AmbiguityError(
            readings,
            "save it without thousands marks, or set decimal=point for two",
            "save it without thousands marks, or name each column in a header",
        )


def _decimal_mark(body: list[Line], separator: str) -> str:
    if separator == "," and not any('"' in line.text for line in body):
        return "."
    with_comma = (
        (line, cell)
        for line in body
        if "," in line.text
        for cell in line.cells(separator)
        if "," in cell and NUMBER.fullmatch(cell)
    )
    doubtful = None
    for line, cell in with_comma:
        if not WITH_DECIMAL_COMMA.fullmatch(cell):
            return "."
        # Semicolons are the separator of spreadsheets whose decimal mark is the comma.
        if separator == ";" or not WITH_THOUSANDS.fullmatch(cell):
            return ","
        doubtful = doubtful or f"the comma of {cell} in line {line.number} may mark decimals or thousands"
    if doubtful:
        raise AmbiguityError(
            doubtful, "set decimal=comma, or save it without thousands marks", "write numbers like -1234.5"
        )
    return "."


def _values(body: list[Line], separator: str, decimal: str) -> pd.DataFrame:
    # pandas would pad a short row with missing values, and hide that the file was cut off.
    width = len(body[0].cells(separator))
    for line in body:
        if line.text.count(separator) + 1 != width and (fields := len(line.cells(separator))) != width:
            raise InputError(
                f"line {line.number} has {fields} fields but line {body[0].number} has {width}; "
                f"{SHAPE}, and rows of one length"
            )
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(line.text for line in body)),
            sep=separator,
            decimal=decimal,
            header=None,
            skipinitialspace=True,
            na_values=MISSING,
            keep_default_na=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"it is not a table: {str(error).strip()}") from error
    table = table.copy()  # joins the columns into one block, without which a wide table is slow
    require(len(table) == len(body), "a quotation mark is not closed within its line")
    for column in table.select_dtypes(exclude="number"):
        table[column] = table[column].map(str, na_action="ignore")
    return table


def _require_remarks(cells: pd.Series, body: list[Line], decimal: str) -> None:
    """A column that pandas could not read as numbers holds words alone, or else it has a fault."""
    plain = cells.str.fullmatch(rf"(?i)[+-]?\d*[{decimal}]?\d+(e[+-]?\d+)?\s*")
    if plain.any() or not all(map(REMARK.match, cells)):
        row = plain.idxmin()
        raise InputError(
            f"line {body[row].number}, column {cells.name + 1} holds {cells[row][:40]!r}, "
            f"not a plain number; {SHAPE}, and numbers like -1234{decimal}5"
        )


def _numbers_are_names(body: list[Line], separator: str, table: pd.DataFrame, rows: int | None) -> bool:
    """Whether a first row of whole numbers is labels, such as an atlas's or pandas' 0, 1, 2, …"""
    first, cells = body[0], body[0].cells(separator)
    values = table.loc[:, list(map(bool, cells))].select_dtypes("number")
    labels = [cells[column] for column in values]
    all_alike = len(labels) > 1 and len(set(labels)) == 1
    if len(table) < 2 or not labels or all_alike or not all(map(LABEL.fullmatch, labels)):
        return False
    if rows is not None:
        return rows == len(table) - 1
    if not cells[0] and _counts(table.iloc[1:, 0].to_numpy()):
        return True  # they stand beside the empty cell above a row index
    if all(f'"{label}"' in first.text for label in labels) and '"' not in body[1].text:
        return True  # R quotes names, but not numbers

    # Otherwise the first row must look unlike the rows below it to be names, and like them to be values.
    top, below = values.iloc[0], values[1:]
    level = below.median()
    in_range = (top - level).abs() <= 2 * (below.max() - below.min())
    may_be_values = in_range | (top / level).between(1 / BRIGHTEST, BRIGHTEST)
    written_as_labels = all(map(str.isdecimal, labels)) and len(set(labels)) == len(labels)
    unlike_the_rest = written_as_labels and bool((below % 1 > 0).any(axis=None))
    numbered = len(top) > 1 and _counts(top.to_numpy()) and not rises_evenly(values.iloc[:, 0])
    if unlike_the_rest and (numbered or may_be_values.mean() < 0.5):
        return True
    if not unlike_the_rest and may_be_values.all() and not _first_row_is_in_order(values.to_numpy(), labels):
        return False
    raise AmbiguityError(
        f"the whole numbers in line {first.number} may be a header or the first values",
        "set header=true or header=false",
        "name the columns with words, in a header of their own",
    )


def _first_row_is_in_order(values: np.ndarray, labels: list[str]) -> bool:
    """As labels are, while most other rows are not. One or two columns show that only by counting."""
    steps = np.diff(values)
    if len(labels) < 3:
        return labels == ["0"] or steps[0].tolist() == [1]
    rising = steps.min(axis=1) > 0
    return bool((steps[0] == 1).all() or (rising[0] and rising[1:].mean() < 0.5))


def _refuse_empty_rows(lines: list[Line], header: Line | None, body: list[Line], table: pd.DataFrame) -> None:
    """An empty row amid the values is spacing or a missing sample; taken wrongly, it shifts later ones."""
    one_column = table.shape[1] == 1
    numbers = [line.number for line in ([header] if header and one_column else []) + body]
    double_spaced = len(numbers) > 2 and all(after - before > 1 for before, after in pairwise(numbers))
    if double_spaced or (not one_column and rises_evenly(table.iloc[:, 0])):
        return
    if one_column and not header and numbers[0] == 2 and lines[0] == Line(1, ""):
        numbers[0] = 0  # the first value may be the missing one
    for line in lines:
        # Only in a single column does a spreadsheet save an empty cell as a blank line.
        if line.empty and (line.text or one_column) and numbers[0] < line.number < numbers[-1]:
            raise InputError(
                f"line {line.number} is empty, which may be a missing value or mere spacing; "
                "write n/a in its cells, or delete it"
            )


def _named(table: pd.DataFrame, header: Line, separator: str) -> pd.DataFrame:
    names, width = header.cells(separator), table.shape[1]
    if len(names) == width - 1 and _counts(table.iloc[:, 0].to_numpy()):
        names = ["", *names]  # R leaves out the cell above its row index
    require(
        not any(names[width:]) and table.iloc[:, len(names) :].isna().all(axis=None),
        f"the header in line {header.number} has {len(names)} fields but the rows have {width}",
    )
    return table.set_axis((names + [""] * width)[:width], axis=1)


def rises_evenly(column: pd.Series) -> bool:
    """As times and row indexes do, to within their rounding, and measurements never."""
    if len(column) < 3 or not pd.api.types.is_numeric_dtype(column):
        return False
    steps = np.diff(column.to_numpy(float, na_value=np.nan))
    return bool(steps[0] > 0 and (np.abs(steps - steps[0]) <= 0.02 * steps[0]).all())


def _counts(values: np.ndarray) -> bool:
    """0, 1, 2, … or 1, 2, 3, …"""
    return any(np.array_equal(values, np.arange(len(values)) + start) for start in (0, 1))
