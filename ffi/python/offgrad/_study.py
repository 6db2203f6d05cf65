"""Reads a study in the layout of NONMEM, nlmixr2 or Monolix into records and an event table."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _columns
from ._arguments import PerDose, PerRecord
from ._arrays import Flags, Integers, Reals
from ._clock import read_hours, read_times
from ._columns import Names
from ._dosing import Doses
from ._errors import Error
from ._likeness import Likeness
from ._subjects import Timeline, number_labels, number_members
from ._table import COMMENT, Cells, Rows, Table, each_cell, is_numeric, read_table


@dataclass(frozen=True, eq=False)
class Study:
    """A table's rows as members, records and an event table; see `read_study`."""

    ids: list[Any]  # of the members, in the order that they first appear
    ts: Reals
    counts: Integers
    doses: Doses
    # Data for the observation model.
    cens: PerRecord  # 1 below a limit, -1 above one, and else 0
    limit: PerRecord  # the other end of a censored interval, or NaN
    cmt: PerRecord  # without its sign; 0 for the default
    dvid: PerRecord  # the column's own numbers, or else positions in `dvids`, from 1
    dvids: list[Any]
    _dv: Reals | Error
    _table: Table
    _members: Rows  # of each row
    _record_rows: Rows
    _event_rows: Rows
    _is_dose: Flags  # for each of those

    @property
    def dv(self) -> Reals:
        """The observed value of each record."""
        if isinstance(self._dv, Error):
            raise self._dv
        return self._dv

    @property
    def record_rows(self) -> Rows:
        """The position in the table of each record's row, from 0."""
        return self._table.kept[self._record_rows]

    def _numbers(self, column: ArrayLike | str, rows: Rows) -> Reals:
        table, name = self._table, column if isinstance(column, str) else "the column"
        if isinstance(column, str):
            matches = _columns.find_named(table.headers, column)
            if len(matches) != 1:
                raise Error(f"{column!r} must name one column among {table.headers}")
            cells = table.cells(matches[0])
        else:
            cells = table.cells_of(column)
        if is_numeric(cells):
            return cells[rows].astype(float)
        return table.numbers(cells, name, np.isin(np.arange(len(cells)), rows))[rows]

    def per_member(self, column: ArrayLike | str) -> Reals:
        """A column, or its name, that has one value for each subject, in any of its rows."""
        members = self._members
        numbers = self._numbers(column, np.arange(len(members)))
        is_given = ~np.isnan(numbers)
        values = np.full(len(self.ids), np.nan)
        values[members[is_given][::-1]] = numbers[is_given][::-1]
        self._table.refuse(
            is_given & (values[members] != numbers),
            "the column changes within a subject, so it is not per member",
        )
        lacks = np.isnan(values[members])
        self._table.refuse(lacks, "the column is missing in all of this subject's rows")
        return values

    def per_record(self, column: ArrayLike | str) -> PerRecord:
        """A column, or its name, as data for the observation model."""
        return PerRecord(self._numbers(column, self._record_rows))

    def per_dose(self, column: ArrayLike | str) -> PerDose:
        """A column, or its name, as data for the dose model. It is 0 in rows that give no dose."""
        values = np.zeros(len(self._event_rows))
        values[self._is_dose] = self._numbers(column, self._event_rows[self._is_dose])
        return PerDose(values)


class _Reader:
    """A table's columns by their roles."""

    def __init__(self, table: Table, names: Names) -> None:
        self.table, self.names = table, names
        self.roles = _columns.find_roles(table.headers, names)
        self.units = {role: _columns.unit_in(table.headers[k]) for role, k in self.roles.items()}
        self._leave_out_marked_rows()
        self._leave_out_empty_rows()
        self._take_units_row()
        if not len(table.kept):
            raise Error("the table has no rows of data, besides any that are marked as excluded")

    def cells(self, role: str) -> Cells:
        if role in self.roles:
            return self.table.cells(self.roles[role])
        return np.full(len(self.table.kept), np.nan)

    def numbers(self, role: str, used: Flags | bool = True, default: float = np.nan) -> Reals:
        numbers = self.table.numbers(self.cells(role), role, used)
        return np.where(np.isnan(numbers), default, numbers)

    def _matches(self, cells: Cells, pattern: str | re.Pattern[str]) -> Flags:
        return each_cell(cells, lambda text: bool(re.match(pattern, text)), bool)

    def _leave_out_marked_rows(self) -> None:
        table = self.table
        for position in {0, self.roles["id"]}:
            if not is_numeric(table.cells(position)):
                table.leave_out(self._matches(table.cells(position), COMMENT))
        for role, mark in (("c", "[Cc]$|[#@]"), ("ignore", r"([Cc]|1|1\.0*|True)$|[#@]")):
            if role in self.roles:
                table.leave_out(self._matches(self.cells(role), mark))
                table.refuse(
                    ~self._matches(self.cells(role), r"(0|0\.0*|False|)$"),
                    f"the column {table.headers[self.roles[role]]!r} has {{}}, but is taken to "
                    f"mark the rows to exclude; if it has another meaning, pass {role}=None",
                    self.cells(role),
                )

    def _leave_out_empty_rows(self) -> None:
        is_empty = number_labels(self.cells("id"), "id", False)[1] < 0
        is_empty[is_empty] = [
            not any(self.table.row_texts(k)) for k in np.flatnonzero(is_empty).tolist()
        ]
        self.table.leave_out(is_empty)

    def _take_units_row(self) -> None:
        texts = self.table.row_texts(0) if len(self.table.kept) else []
        if texts and not any(re.match(r"[-+.]?\d(?!/)", texts[k]) for k in self.roles.values()):
            self.units.update({role: texts[k] for role, k in self.roles.items() if texts[k]})
            self.table.leave_out(np.arange(len(self.table.kept)) == 0)

    def refuse_unsupported(self) -> None:
        for role in (*_columns.UNSUPPORTED, *_columns.UNSUPPORTED_EVIDS):
            if role in self.roles:
                self.table.refuse(
                    ~self._matches(self.cells(role), r"(0|0\.0*|)$"),
                    f"NONMEM's {role.upper()} is not supported; if the column does not matter to "
                    f"this model, pass {role}=None",
                )

    def read_events(self, amt: Reals, is_observed: Flags) -> tuple[Reals, Reals]:
        """Each row's evid from 0 to 4, and its cmt, which is 0 for the default."""
        refuse = self.table.refuse
        evid, cmt = self.numbers("evid"), self.numbers("cmt", default=0)
        has_amount, is_blank = np.nan_to_num(amt) != 0, np.isnan(evid)
        has_rate = self.numbers("rate", is_blank, 0) != 0
        is_dose = has_amount | (has_rate & (self.numbers("ss", is_blank, 0) != 0))
        dv = self.numbers("dv", is_blank & is_observed)
        refuse(
            is_blank & is_dose & (np.nan_to_num(dv) != 0),
            "it has both amt and dv; give the dose and the observation a row each, or add evid",
        )
        if "dv" in self.roles:
            refuse(
                is_blank & has_rate & ~is_dose & is_observed & np.isnan(dv),
                "it has a rate, but no amt",
            )
        evid = np.where(is_blank, is_dose, evid)
        # rxode2's older code for a bolus is 100 times its compartment, plus 1.
        is_coded = np.isin(evid, range(101, 10_000, 100))
        refuse(
            is_coded & (cmt != 0) & (cmt != evid // 100),
            "evid is {}, which names another compartment than cmt does",
            evid,
        )
        evid, cmt = np.where(is_coded, 1, evid), np.where(is_coded, evid // 100, cmt)
        refuse(
            ~np.isin(evid, range(5)),
            "evid must be 0, 1, 2, 3, 4, or rxode2's code for a bolus, such as 101, but is {}",
            evid,
        )
        gives = np.isin(evid, (1, 4))
        refuse(gives & ~is_dose & np.isnan(amt), "it is a dose, but amt is missing")
        refuse(
            has_amount & ~gives,
            "it has amt, but its evid is {}, which gives no dose; make evid 1 or 4, or amt 0",
            evid,
        )
        cmt = np.where(gives & (cmt == 0), 1, cmt)
        adm = self.numbers("adm", gives, 1)
        refuse(
            gives & (adm != cmt) & (adm != 1).any(),
            "adm is {}, whose route only a Monolix model gives. If it is the compartment, name the "
            "column with cmt=; or pass adm=None, and give it to the dose model with per_dose",
            adm,
        )
        return evid, cmt

    def read_flags(self) -> tuple[Reals, Flags]:
        """Each row's censoring, and whether its observation counts."""
        mdv, cens = self.numbers("mdv", default=0), self.numbers("cens", default=0)
        self.table.refuse(
            ~np.isin(mdv, (0, 1, 2, 100, 101)), "mdv is {}, but must be 0, 1, 2, 100 or 101", mdv
        )
        self.table.refuse(~np.isin(cens, (-1, 0, 1)), "cens is {}, but must be 0, 1 or -1", cens)
        return cens, (mdv == 0) | ((mdv == 1) & (cens != 0))

    def read_kinds(self, rows: Rows) -> tuple[list[Any], Reals]:
        """The labels of dvid, and each record's number."""
        labels, numbers = number_labels(self.cells("dvid")[rows], "dvid", True)
        self.table.refuse(rows[(numbers < 0) & (len(labels) > 1)], "dvid is missing")
        if any(isinstance(label, str) for label in labels):
            ordered = sorted(labels, key=str)
            return ordered, np.array([ordered.index(label) + 1.0 for label in labels])[numbers]
        return sorted(labels), np.array(labels or [1], float)[numbers]


def _open(source: Any, names: Names) -> Table:
    if isinstance(source, (str, os.PathLike)):
        return read_table(source, partial(_columns.count_required, names=names))
    if not hasattr(source, "items"):
        raise Error("a study must be a data frame, a dict of columns, or the path of a file")
    return Table(source.items())


def _put_in_order(line: Timeline, rows: Rows, is_record: Flags) -> tuple[Rows, Flags]:
    """The rows of the event table. Some are marked as resets, which an occasion column implies:
    those repeat the row below them."""
    # An observation that is missing still shows where an occasion ends.
    timed = np.flatnonzero(np.isfinite(line.time) & (line.evid != 2))
    line.refuse_reused_ids(timed)
    restarts = line.find_restarts(np.flatnonzero(np.isfinite(line.time)))
    occasions = line.number_occasions(restarts)
    line.refuse_disorder(timed, occasions, line.evid == 0)
    line.refuse_disorder(rows[line.evid[rows] != 2], occasions, is_record)
    line.refuse_repeated_records(rows[line.evid[rows] != 2], occasions, is_record)
    rows = rows[np.lexsort((line.time[rows], occasions[rows]))]
    is_start = (np.diff(occasions[rows], prepend=-1) != 0) & (line.evid[rows] < 3)
    is_start &= np.diff(line.members[rows], prepend=-1) == 0
    starts = np.flatnonzero(is_start)
    return np.insert(rows, starts, rows[starts]), np.insert(np.zeros(len(rows), bool), starts, True)


def read_study(frame: Any, **names: str | None) -> Study:
    """Reads a data frame, a dict of columns or a file, with a row for each dose and observation.

    Columns are found by NONMEM's, nlmixr2's and Monolix's names in any case, or by `names`, such as
    id="Subject". With None, as in date=None, a column has no such meaning. Messages count rows
    from 1.
    """
    reader = _Reader(_open(frame, names), names)
    table, roles = reader.table, reader.roles
    ids, members = number_members(table, reader.cells("id"), isinstance(frame, (str, os.PathLike)))
    table.subjects = np.array(ids, object)[members]
    likeness = Likeness(table, roles, names)
    likeness.refuse_marks(members)
    likeness.refuse_columns()
    reader.refuse_unsupported()
    amt, (cens, is_observed) = reader.numbers("amt"), reader.read_flags()
    evid, cmt = reader.read_events(amt, is_observed)
    is_dose, is_record = np.isin(evid, (1, 4)), (evid == 0) & is_observed
    dv = reader.numbers("dv", is_record)
    if "dv" in roles and is_record.any():
        is_record &= ~np.isnan(dv) | (cens != 0)
        if not is_record.any():
            raise Error("dv is missing in every observation; to only solve, pass dv=None")

    dates = {role: (reader.cells(role), role in names) for role in _columns.DATES if role in roles}
    time, is_clock, is_dated = read_times(table, reader.cells("time"), dates, members)
    _columns.check_units(reader.units, is_clock)
    is_needed = is_record | is_dose | (evid == 3) | (cmt < 0)
    table.refuse(is_needed & np.isnan(time), "time is missing")
    labels = number_labels(reader.cells("occ"), "occ", True)[1]
    kinds = number_labels(reader.cells("dvid"), "dvid", False)[1] + 1
    kinds += (kinds.max() + 1) * np.unique(np.abs(cmt), return_inverse=True)[1]
    line = Timeline(table, members, time, evid, labels, kinds, is_clock and not is_dated)
    if not is_dated:
        likeness.refuse_dates(line)
    rows, is_implied = _put_in_order(
        line,
        np.flatnonzero(is_needed | ((evid == 2) & (cmt > 0) & ~np.isnan(time))),
        is_record,
    )

    columns = {"amt": amt, "cmt": cmt, "evid": np.where((evid == 0) & ~is_record, 2, evid)}
    columns |= {
        role: reader.numbers(role, is_dose) for role in ("rate", "addl", "ss") if role in roles
    }
    for role in {"addl", "ss", "cmt"} & columns.keys():
        is_fraction = np.nan_to_num(columns[role]) % 1 != 0
        table.refuse(is_fraction, f"{role} is {{}}, but must be a whole number", columns[role])
    for role in {"ii", "dur"} & roles.keys():
        columns[role] = read_hours(table, reader.cells(role), role, is_dose)[0]
    events = {
        role: np.where(is_implied, 0, np.nan_to_num(each[rows])) for role, each in columns.items()
    }
    events["evid"][is_implied] = 3
    records = rows[is_record[rows] & ~is_implied]
    dvids, dvid = reader.read_kinds(records)
    seen = np.abs(cmt[records])
    differ = {"cens": cens[records].any(), "dvid": len(dvids) > 1, "cmt": len(set(seen) - {0}) > 1}
    outcome: Reals | Error = dv[records]
    if "dv" not in roles:
        outcome = _columns.no_outcome(table.headers)
    elif not len(records):
        outcome = Error("the study has no observations: every row is a dose, or is marked by mdv")
    row_counts = np.bincount(members[rows], minlength=len(ids))
    return Study(
        ids,
        time[records],
        np.bincount(members[records], minlength=len(ids)).astype(np.int32),
        Doses(
            time[rows],
            counts=row_counts,
            _origins=tuple(zip(ids, np.split(table.kept[rows] + 1, np.cumsum(row_counts)))),
            _record_columns=tuple(role for role, does in differ.items() if does),
            **events,
        ),
        PerRecord(cens[records]),
        PerRecord(reader.numbers("limit", is_record)[records]),
        PerRecord(seen),
        PerRecord(dvid),
        dvids,
        outcome,
        table,
        members,
        records,
        rows,
        is_dose[rows] & ~is_implied,
    )
