"""Dosing records, given as columns or read from a data frame in NONMEM's layout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import PerDose, PerRecord
from ._arrays import (
    Flags,
    Integers,
    Reals,
    integers,
    one_or_each,
    reals,
    vector_of_integers,
    wrong_shape,
)
from ._errors import Error

Rows = NDArray[np.intp]

_WHOLE = ("cmt", "evid", "addl", "ss", "before_records")
_DEFAULTS = {"amt": 0, "cmt": 1, "rate": 0, "ii": 0, "addl": 0, "ss": 0}
_COLUMNS = ("id", "time", "dv", "evid", "mdv", *_DEFAULTS)
_MISSING = ("", ".", "na", "nan", "<na>", "none")


@dataclass(frozen=True, eq=False)
class Doses:
    """Dosing records as NONMEM's columns. One number stands for a whole column.

    `counts` says how many each member has; without it, all members share them.
    """

    time: ArrayLike
    amt: ArrayLike
    cmt: ArrayLike | None = None
    rate: ArrayLike | None = None
    evid: ArrayLike | None = None
    ii: ArrayLike | None = None
    addl: ArrayLike | None = None
    ss: ArrayLike | None = None
    before_records: ArrayLike | None = None
    counts: ArrayLike | None = None

    def columns(self) -> dict[str, NDArray[Any]]:
        """Those that are given, at full length and with the library's types."""
        count = reals(self.time, "time").size
        columns: dict[str, NDArray[Any]] = {}
        for name, value in vars(self).items():
            if value is not None and name != "counts":
                column = np.full(count, one_or_each(value, name, count))
                columns[name] = integers(column, name) if name in _WHOLE else column
        if self.counts is not None:
            columns["counts"] = vector_of_integers(self.counts, "the doses' counts")
        return columns


def _is_missing(cell: object) -> bool:
    return str(cell).strip().lower() in _MISSING


def _numbers(column: Any, name: str) -> Reals:
    """A column of numbers or of their text, with NaN where it is missing."""
    cells = np.asarray(column)
    if cells.ndim != 1:
        raise wrong_shape(name, cells.shape, "one axis")
    if cells.dtype.kind not in "OUT":
        return reals(column, name)
    numbers = np.empty(len(cells))
    for row, cell in enumerate(cells.tolist()):
        try:
            numbers[row] = np.nan if _is_missing(cell) else float(cell)
        except (TypeError, ValueError):
            raise Error(f"row {row + 1}: {name} is {cell!r}, which is not a number") from None
    return numbers


def _refuse_rows(rows: Rows, problem: str) -> None:
    if len(rows):
        raise Error(f"row {rows[0] + 1}: {problem}")


@dataclass(frozen=True, eq=False)
class Study:
    """A data frame's rows as members, records and doses; see `read_study`."""

    ids: list[Any]  # of the members, in the order that they first appear
    ts: Reals
    counts: Integers
    dv: Reals
    doses: Doses
    members: Rows  # of each row
    record_rows: Rows
    dose_rows: Rows

    def _column(self, column: ArrayLike) -> Reals:
        numbers = _numbers(column, "the column")
        if numbers.shape != self.members.shape:
            raise wrong_shape("the column", numbers.shape, f"the frame's, {self.members.shape}")
        return numbers

    def per_member(self, column: ArrayLike) -> Reals:
        """A column of the frame that has one value for each subject, in any of its rows."""
        numbers = self._column(column)
        rows = np.flatnonzero(~np.isnan(numbers))
        values = np.full(len(self.ids), np.nan)
        values[self.members[rows]] = numbers[rows]
        changes = rows[values[self.members[rows]] != numbers[rows]]
        _refuse_rows(changes, "the column changes within a subject, so it is not per member")
        lacking = np.flatnonzero(np.isnan(values[self.members]))
        _refuse_rows(lacking, "the column is missing in all of this subject's rows")
        return values

    def per_record(self, column: ArrayLike) -> PerRecord:
        """A column of the frame, as data for the observation model."""
        return PerRecord(self._column(column)[self.record_rows])

    def per_dose(self, column: ArrayLike) -> PerDose:
        """A column of the frame, as data for the dose model."""
        return PerDose(self._column(column)[self.dose_rows])


def _find_columns(frame: Any, names: dict[str, str]) -> dict[str, Any]:
    if not hasattr(frame, "keys"):
        raise Error("frame must be a data frame or a dict of columns")
    for role in names:
        if role not in _COLUMNS:
            raise Error(f"{role} is none of a study's columns, which are {', '.join(_COLUMNS)}")
    keys, found = list(frame.keys()), {}
    for role in _COLUMNS:
        name = names.get(role, role)
        matches = [key for key in keys if str(key).strip("#@ ").lower() == str(name).lower()]
        matches = [name] if role in names and name in keys else matches
        if len(matches) > 1:
            raise Error(f"the columns {matches} could each be {role}; choose one with {role}=")
        if matches:
            found[role] = frame[matches[0]]
        elif role in names or role in ("id", "time", "amt"):
            raise Error(f"there is no column {name!r} among {keys}; name it with {role}=")
    if len({len(column) for column in found.values()}) > 1:
        raise Error("the frame's columns have different lengths")
    return found


def _number_members(column: Any) -> tuple[list[Any], Rows]:
    numbers: dict[Any, int] = {}
    members = np.empty(len(column), np.intp)
    for row, cell in enumerate(column):
        if _is_missing(cell):
            raise Error(f"row {row + 1}: id is missing")
        key = cell.strip() if isinstance(cell, str) else cell
        members[row] = numbers.setdefault(key, len(numbers))
    return list(numbers), members


def _classify(table: dict[str, Reals], members: Rows, missing: Reals) -> tuple[Reals, Flags]:
    """Each row's evid, and whether it is a record."""
    amt, dv, evid = table["amt"], table.get("dv", missing), table.get("evid", missing)
    has_amount, is_used = np.nan_to_num(amt) != 0, table.get("mdv", missing) != 1
    _refuse_rows(
        np.flatnonzero(np.isnan(evid) & has_amount & is_used & (np.nan_to_num(dv) != 0)),
        "it has both amt and dv; give the dose and the observation a row each, or add evid",
    )
    evid = np.where(np.isnan(evid), has_amount, evid)
    _refuse_rows(np.flatnonzero(~np.isin(evid, range(5))), "evid must be 0, 1, 2, 3 or 4")
    is_dose = np.isin(evid, (1, 4))
    _refuse_rows(np.flatnonzero(is_dose & np.isnan(amt)), "it is a dose, but amt is missing")
    _refuse_rows(
        np.flatnonzero(has_amount & (evid == 0) & ~np.isin(members, members[is_dose])),
        "it has amt, but its evid is 0 and this subject has no dose; make evid 1, or amt 0",
    )
    is_record = (evid == 0) & is_used
    return evid, is_record & ~np.isnan(dv) if "dv" in table else is_record


def _refuse_occasions(
    rows: Rows, members: Rows, time: Reals, goes_back: Flags, is_record: Flags
) -> None:
    """Sorting would add up the doses of several occasions, or of different people.

    A run is a member's rows until time goes back. Runs are taken for occasions if two have doses
    at one time, or if each has both doses and records.
    """
    run = np.cumsum(goes_back | (np.diff(members[rows], prepend=-1) != 0))
    doses = np.flatnonzero(~is_record[rows])
    doses = doses[np.lexsort((time[rows[doses]], members[rows[doses]]))]
    is_twin = (np.diff(members[rows[doses]]) == 0) & (np.diff(time[rows[doses]]) == 0)
    twins = rows[doses[1:][is_twin & (np.diff(run[doses]) != 0)]]
    is_whole = np.isin(run, run[is_record[rows]]) & np.isin(run, run[doses])
    _refuse_rows(
        np.r_[twins, rows[goes_back & ~np.isin(members[rows], members[rows[~is_whole]])]],
        "time starts again in this subject, with doses of its own. Give another occasion or "
        "person another id; or if the rows are only out of order, sort the frame",
    )


def _refuse_restarts(rows: Rows, members: Rows, time: Reals, evid: Reals, is_record: Flags) -> None:
    rows = rows[np.argsort(members[rows], kind="stable")]
    goes_back = (np.diff(members[rows], prepend=-1) == 0) & (np.diff(time[rows], prepend=0) < 0)
    _refuse_rows(
        rows[goes_back & np.isin(members[rows], members[evid >= 3])],
        "time goes back in a subject that has a reset; make its times increase across occasions",
    )
    _refuse_occasions(rows, members, time, goes_back, is_record)


def _precede_records(rows: Rows, members: Rows, time: Reals, is_record: Flags) -> Flags:
    """For each sorted row that is no record: whether a record of its time follows it."""
    positions = np.arange(len(rows))
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(members[rows]) != 0) | (np.diff(time[rows]) != 0)
    instant, records = np.cumsum(starts) - 1, is_record[rows]
    first, last = np.full(len(rows), len(rows)), np.full(len(rows), -1)
    np.minimum.at(first, instant[records], positions[records])
    np.maximum.at(last, instant[records], positions[records])
    precedes: Flags = last[instant] > positions
    _refuse_rows(
        rows[~records & precedes & (first[instant] < positions)],
        "this dose has observations both before and after it at its own time; move one slightly",
    )
    return precedes[~records]


def read_study(frame: Any, **names: str) -> Study:
    """Reads a data frame, or a dict of columns, with a row for each dose and each observation.

    Columns are found by NONMEM's names in any case, or by `names`, such as id="Subject". A dose
    comes before the observations of its own time if its row does. Messages count rows from 1.
    """
    found = _find_columns(frame, names)
    ids, members = _number_members(found.pop("id"))
    table = {name: _numbers(column, name) for name, column in found.items()}
    time, missing = table["time"], np.full(len(members), np.nan)
    evid, is_record = _classify(table, members, missing)
    rows = np.flatnonzero(is_record | np.isin(evid, (1, 3, 4)))
    _refuse_rows(rows[~np.isfinite(time[rows])], "time is missing or not finite")
    # An observation that is missing still shows where an occasion ends.
    with_missing = np.flatnonzero(np.isfinite(time) & (evid != 2))
    _refuse_restarts(with_missing, members, time, evid, evid == 0)
    _refuse_restarts(rows, members, time, evid, is_record)
    rows = rows[np.lexsort((time[rows], members[rows]))]  # by member, then time, then row
    record_rows, dose_rows = rows[is_record[rows]], rows[~is_record[rows]]
    doses = Doses(
        time[dose_rows],
        evid=evid[dose_rows],
        before_records=_precede_records(rows, members, time, is_record),
        counts=np.bincount(members[dose_rows], minlength=len(ids)),
        **{
            name: np.where(np.isnan(table[name]), default, table[name])[dose_rows]
            for name, default in _DEFAULTS.items()
            if name in table
        },
    )
    counts = np.bincount(members[record_rows], minlength=len(ids)).astype(np.int32)
    dv = table.get("dv", missing)[record_rows]
    return Study(ids, time[record_rows], counts, dv, doses, members, record_rows, dose_rows)
