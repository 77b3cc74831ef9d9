"""The lines of a text table: their cells, and which of them are titles, the header and the rows."""

import csv
import gzip
import re
from pathlib import Path
from typing import NamedTuple

from proxlab.errors import InputError, require
from proxlab.io.files import reading

MISSING = ["", "n/a", "N/A", "#N/A", "na", "NA", "<NA>", "null", "NULL", "none", "None"]
MISSING += ["nan", "NaN", "NAN", "-nan", "-NaN"]
SEPARATORS = "\t;, "
SHAPE = "a table has one header row at most"
NUMBER = re.compile(r"[+-]?(inf|infinity|[.,]?\d[\d.,]*(e[+-]?\d+)?)", re.IGNORECASE)
FAULTY_VALUE = re.compile(r"#N/A|#[A-Z/0]+[!?]|[-?.]{1,2}")
"""Such as a spreadsheet's #DIV/0!, or a dash. They stand for values, and are neither comments nor names."""


class Line(NamedTuple):
    number: int
    text: str

    @property
    def empty(self) -> bool:
        return not self.text.strip(SEPARATORS)

    def cells(self, separator: str) -> list[str]:
        try:
            row = next(csv.reader([self.text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"line {self.number} is not a row of a table: {error}") from error
        return [cell.strip() for cell in row]


def read_lines(path: Path) -> list[Line]:
    """All but comments, with plain spaces and minus signs."""
    require(path.is_file(), f"the file {path} does not exist")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    not_utf8 = f"{path} is not text in UTF-8; save it as UTF-8"
    with reading(path), opener(path, "rt", encoding="utf-8-sig") as file:
        try:
            text = file.read()
        except UnicodeDecodeError:
            raise InputError(not_utf8) from None
    require("\0" not in text, not_utf8)
    texts = text.replace("−", "-").replace("\N{NO-BREAK SPACE}", " ").split("\n")
    lines = (Line(number, text.strip(" ")) for number, text in enumerate(texts, 1))
    return [line for line in lines if not line.text.startswith("#") or FAULTY_VALUE.match(line.text)]


def separator_of(row: Line) -> str:
    """Judged on a row of numbers, since a title or a column's name may hold any of the marks."""
    unquoted = re.sub(r'"[^"]*"', "0", row.text)
    if re.fullmatch(r"([-+\deE]+,[-+\deE]+ +)+[-+\d,eE]+", unquoted):
        return " "  # between numbers with decimal commas
    return next((mark for mark in SEPARATORS if mark in unquoted), ",")


def split_header(lines: list[Line], sample: Line, separator: str) -> tuple[Line | None, list[Line]]:
    """The header, if it is one of words, and the lines below it. Titles are dropped.

    `sample` is a row of values: it shows how wide the table is, and which of its columns hold words.
    """
    example = sample.cells(separator)
    header = None
    for place, line in enumerate(lines):
        cells = line.cells(separator)
        if line is sample or _holds_values(cells, example):
            return header, lines[place:]
        if _is_title(cells, example):
            require(header is None, f"line {line.number} stands between the header and the values; {SHAPE}")
            continue
        if header and _is_second_header(header, line, separator):
            raise InputError(f"line {line.number}, column 1 holds {cells[0][:40]!r}, not a number; {SHAPE}")
        header = line
    return header, []


def is_word(cell: str) -> bool:
    return cell not in MISSING and not NUMBER.fullmatch(cell)


def _holds_values(cells: list[str], example: list[str]) -> bool:
    """A row with a fraction in it is never a header: a word beside it is a faulty value, to be reported."""
    above_numbers = [cell for cell, below in zip(cells, example, strict=False) if not is_word(below)]
    fraction = any(NUMBER.fullmatch(cell) and not cell.isdigit() for cell in above_numbers)
    if any(is_word(cell) and not FAULTY_VALUE.fullmatch(cell) for cell in above_numbers):
        return fraction and len(cells) == len(example)
    return any(above_numbers) or not any(cells)


def _is_second_header(header: Line, line: Line, separator: str) -> bool:
    """A row of units or of faulty values. In a single column, several words above a name are its title."""
    above = header.cells(separator)
    titled = len(above) == 1 and " " in above[0] and line.text.lstrip('"')[:1].isalpha()
    return header.number + 1 == line.number and len(above) == len(line.cells(separator)) and not titled


def _is_title(cells: list[str], example: list[str]) -> bool:
    """Text in the first cell alone, above several columns."""
    return not any(cells[1:]) and sum(map(bool, example)) > 1
