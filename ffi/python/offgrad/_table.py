"""A table's cells, from a frame or a file, and the numbers in them."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Flags, Reals, reals, wrong_shape
from ._errors import Error

Rows = NDArray[np.intp]
Cells = NDArray[Any]

_MISSING = {"", ".", "na", "n/a", "#n/a", "nan", "<na>", "nat", "none", "null", "--"}
_TRUTHS = {"false": "0", "true": "1"}
_SEPARATORS = (",", ";", "\t", r"\|", r"\s+")
# A spreadsheet's error value is no comment.
COMMENT = re.compile(r"\s*[#@](?!N/A|[A-Z/0]+[!?]\s*(?:$|[,;\t]))")
_EMPTY_ROW = re.compile(r" *[,;\t][,;\s]*")
# Numbers such as 1,234 and 1.234 could have a decimal mark, or a separator of thousands.
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def text_of(cell: object) -> str:
    """A cell without its padding, or "" if it is missing."""
    text = str(cell).strip()
    return "" if text.lower() in _MISSING else text


def each_cell(cells: Cells, convert: Callable[[str], Any], dtype: Any) -> Cells:
    """Converts the text of each cell, and each distinct text only once."""
    texts = list(map(str, cells))
    converted = {text: convert(text_of(text)) for text in dict.fromkeys(texts)}
    return np.array([converted[text] for text in texts], dtype)


def is_numeric(cells: Cells) -> bool:
    return cells.dtype.kind in "biuf"


class Table:
    """Columns of one length. Methods take and return only the rows that are `kept`."""

    def __init__(self, columns: Iterable[tuple[Any, Any]], lines: Rows | None = None) -> None:
        pairs = list(columns)
        self.headers = [header for header, _ in pairs]
        self.has_semicolons = False  # as files have where the comma is the decimal mark
        self.lines = lines  # of each row, in a file
        indexed = [column.index for _, column in pairs if hasattr(column, "reindex")]
        self._index = indexed[0] if indexed else None
        self.length = len(np.atleast_1d(pairs[0][1])) if pairs else 0
        self.kept: Rows = np.arange(self.length)
        self.subjects: Cells | None = None  # the id of each kept row, once those are known
        self._columns = [self._aligned(column, str(header)) for header, column in pairs]

    def _aligned(self, column: Any, name: str) -> Cells:
        """A pandas column goes by its index, so that it may have been sorted or filtered."""
        index = self._index
        if index is not None and hasattr(column, "reindex") and not column.index.equals(index):
            if not (index.is_unique and column.index.is_unique and index.isin(column.index).all()):
                raise Error(
                    f"the index of {name} does not match the table's; take the column from the "
                    "same frame, or if its rows are in the same order, pass its to_numpy()"
                )
            column = column.reindex(index)
        cells = np.array(column)
        if cells.dtype.kind == "U":
            cells = np.array(column, object)  # numbers among text stay numbers
        if np.ma.isMaskedArray(column):
            cells = np.where(np.ma.getmaskarray(column), np.nan, cells)
        if cells.shape != (self.length,):
            raise wrong_shape(name, cells.shape, f"the table's, ({self.length},)")
        return cells

    def cells(self, position: int) -> Cells:
        return self._columns[position][self.kept]

    def cells_of(self, column: Any) -> Cells:
        """For a column that is given apart from the table."""
        return self._aligned(column, "the column")[self.kept]

    def row_texts(self, row: int) -> list[str]:
        return [text_of(column[self.kept[row]]) for column in self._columns]

    def leave_out(self, is_unwanted: Flags) -> None:
        self.kept = self.kept[~is_unwanted]

    def refuse(self, rows: Rows | Flags, problem: str, cells: Cells | None = None) -> None:
        """Raises for the first of `rows`, if there is one, with its cell for {} in `problem`."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if not len(rows):
            return
        row = self.kept[rows[0]]
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        if cells is not None:
            cell = cells[rows[0]]
            problem = problem.replace("{}", f"{cell:g}" if is_numeric(cells) else repr(str(cell)))
        subject = "" if self.subjects is None else f" (subject {self.subjects[rows[0]]})"
        raise Error(f"row {row + 1}{line}: {problem}{subject}")

    def _has_decimal_mark(self, pattern: re.Pattern[str]) -> bool:
        texts = (
            str(cell).strip()
            for column in self._columns
            if not is_numeric(column)
            for cell in column[self.kept]
        )
        return any(pattern.fullmatch(text) and not _GROUPED.fullmatch(text) for text in texts)

    @cached_property
    def _has_decimal_comma(self) -> bool:
        return self._has_decimal_mark(_WITH_COMMA)

    @cached_property
    def _may_group_by_points(self) -> bool:
        if self.has_semicolons and not self._has_decimal_mark(_WITH_POINT):
            return True
        return self._has_decimal_comma

    def number(self, text: str) -> float:
        """NaN for a cell that is missing, and infinity for one that is no number."""
        if "," in text and _WITH_COMMA.fullmatch(text) and self._has_decimal_comma:
            text = text.replace(",", ".")
        elif _GROUPED.fullmatch(text) and self._may_group_by_points:
            return math.inf
        try:
            return float(_TRUTHS.get(text.lower(), text or "nan"))
        except ValueError:
            return math.inf

    def numbers(self, cells: Cells, name: str, used: Flags | bool = True) -> Reals:
        """A column's numbers, with NaN where it is missing, and in rows that are not `used`."""
        numbers = reals(cells, name) if is_numeric(cells) else each_cell(cells, self.number, float)
        numbers = np.where(used, numbers, np.nan)
        bad = np.flatnonzero(np.isinf(numbers))
        is_unclear = len(bad) and _GROUPED.fullmatch(text_of(cells[bad[0]]))
        problem = (
            "whose mark could be a decimal one or a separator of thousands; write it plainly"
            if is_unclear
            else "which is not a finite number"
        )
        self.refuse(bad, f"{name} is {{}}, {problem}", cells)
        return numbers


def _find_header(lines: list[str], score: Callable[[list[str]], int]) -> tuple[int, str]:
    """The line and the separator that give the most of the names that are sought."""
    _, line, _, separator = min(
        (
            -score([cell.strip("\"' ") for cell in re.split(separator, text.strip())]),
            line,
            k,
            separator,
        )
        for line, text in enumerate(lines[:100])
        for k, separator in enumerate(_SEPARATORS)
        if text.strip()
    )
    return line, separator.replace(r"\|", "|")


def read_table(path: str | os.PathLike[str], score: Callable[[list[str]], int]) -> Table:
    """Reads delimited text, whose header is the line with the best `score`, below any titles."""
    import pandas

    text = Path(path).read_text(encoding="utf-8-sig", errors="backslashreplace")
    if not text.strip():
        raise Error(f"{path} is empty")
    if "\0" in text:
        raise Error(
            f"{path} is not text in UTF-8; save it as CSV in that encoding, or load it with pandas "
            "and pass the frame"
        )
    lines = text.split("\n")
    top, separator = _find_header(lines, score)
    # A comment or an empty row may have any number of separators.
    body = [
        "#" if COMMENT.match(line) or _EMPTY_ROW.fullmatch(line) else line
        for line in lines[top + 1 :]
    ]
    try:
        frame = pandas.read_csv(
            io.StringIO("\n".join([*[""] * top, lines[top], *body])),
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skipinitialspace=separator != "\t",
        )
    except pandas.errors.ParserError as error:
        raise Error(f"{path}: {str(error).strip()}") from None
    numbers = np.array([top + 2 + k for k, line in enumerate(body) if line.strip()], np.intp)
    rows = frame[1:].reset_index(drop=True)
    table = Table(
        zip(frame.iloc[0].str.strip(), (rows[column] for column in rows)),
        numbers if len(numbers) == len(rows) else None,  # a quoted cell may span lines
    )
    table.has_semicolons = separator == ";"
    if separator == r"\s+":
        is_short = (rows.iloc[:, -1] == "") & (rows.iloc[:, 0] != "#")
        table.refuse(is_short.to_numpy(), "it has too few cells; write . for one that is missing")
    return table
