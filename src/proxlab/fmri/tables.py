"""Reading a table of numbers as people save them: one row a frame, with or without column names."""

import csv
import gzip
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from proxlab.errors import InputError, require
from proxlab.fmri.images import reading

MISSING = {"", "n/a", "na", "nan", "#n/a", "null", "none"}
SHAPE = "a table has one header row at most"
MAX_TITLE_LINES = 20
SEPARATORS = "\t;, "
WHOLE = re.compile(r"\d+")
NUMBER = re.compile(r"[+−-]?(inf|infinity|[\d.,]+(e[+−-]?\d+)?)", re.IGNORECASE)
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
"""A spreadsheet's errors, such as #DIV/0!, begin like comments."""


def read_table(path: Path) -> pd.DataFrame:
    """Missing cells are NaN, and a column of words stays text. Without a header the columns are 0, 1, …"""
    lines = _lines(path)
    # Judged on a row of numbers, since a title or a column's name may hold any of these marks.
    _, sample = lines[len(lines) // 2 + (len(lines) > 2)]
    separator = next((mark for mark in SEPARATORS if mark in sample), ",")
    lines = _without_bare_separators(path, lines[_title_length(lines, separator, sample) :])
    first = _cells(lines[0][1], separator)
    named = _is_header(first, lines[1:], separator)
    body = lines[named:]
    require(body, f"{path} holds column names but no rows")
    decimal_comma = separator == ";" and not any("." in line for _, line in body)

    values = np.empty((len(body), len(first)))
    words: dict[int, dict[int, str]] = defaultdict(dict)
    for row, (number, line) in enumerate(body):
        cells = _cells((line.replace(",", ".") if decimal_comma else line).replace("−", "-"), separator)
        require(
            len(cells) == len(first),
            f"{path}: line {number} has {len(cells)} fields but line {lines[0][0]} has {len(first)}; "
            f"{SHAPE}, and rows of one length",
        )
        for column, cell in enumerate(cells):
            try:
                values[row, column] = float(cell)
            except ValueError:
                values[row, column] = np.nan
                if cell.lower() not in MISSING:
                    words[column][row] = cell

    table = pd.DataFrame(values, copy=False)
    for column, texts in words.items():
        if np.isfinite(values[:, column]).any() or not all(text[0].isalpha() for text in texts.values()):
            row, text = next(iter(texts.items()))
            raise InputError(
                f"{path}: line {body[row][0]}, column {column + 1} holds {text[:40]!r}, not a plain number; "
                f"{SHAPE}, and numbers like -1234.5"
            )
        table[column] = pd.Series(texts)
    if named:
        table.columns = first
    spare = table.isna().all().to_numpy() & [not (named and name) for name in first]
    return table.loc[:, ~spare]


def _lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor a comment."""
    require(path.is_file(), f"the file {path} does not exist")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(f"{path}, read as a table in UTF-8,"), opener(path, "rt", encoding="utf-8-sig") as file:
        lines = [(number, line.strip(" \n")) for number, line in enumerate(file, 1)]
    lines = [(number, line) for number, line in lines if line and not COMMENT.match(line)]
    while lines and not lines[-1][1].strip(SEPARATORS):
        lines.pop()
    require(lines, f"{path} is empty")
    return lines


def _title_length(lines: list[tuple[int, str]], separator: str, sample: str) -> int:
    """How many lines stand above a full row of column names, if none of them could be a row of the table."""
    row = _cells(sample, separator)
    width = sum(map(bool, row))
    for count, (_, line) in enumerate(lines[:MAX_TITLE_LINES]):
        cells = _cells(line, separator)
        filled = [cell for cell in cells if cell]
        words = [cell for cell in filled if cell.lower() not in MISSING and not NUMBER.fullmatch(cell)]
        if len(cells) == len(row) and len(filled) > 1 and len(filled) >= width - 1:
            return count if len(words) == len(filled) else 0
        if filled and not words:
            break
    return 0


def _without_bare_separators(path: Path, lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    filled = [(number, line) for number, line in lines if line.strip(SEPARATORS)]
    # Amid the data, bare separators may be a frame whose values are missing: dropping it would shift time.
    for number, _ in sorted(set(lines) - set(filled)):
        require(
            not filled[0][0] < number < filled[-1][0],
            f"{path}: line {number} holds separators but no values; {SHAPE}, and a value for every frame",
        )
    return filled


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(f"{line[:20]!r}… is not a row of a table: {error}") from error


def _is_header(first: list[str], rest: list[tuple[int, str]], separator: str) -> bool:
    filled = [cell for cell in first if cell.lower() not in MISSING]
    if any(NUMBER.fullmatch(cell) and not WHOLE.fullmatch(cell) for cell in filled):
        return False
    if not all(map(WHOLE.fullmatch, filled)):
        return True
    # Atlas labels, or pandas' 0, 1, 2, …: distinct whole numbers above rows that are not whole.
    labels = len(set(filled)) == len(filled) and (len(filled) > 1 or filled == ["0"])
    return labels and all(re.search(r"\." if separator == "," else "[.,]", line) for _, line in rest)
