"""Dosing records as columns. The library gives them their meaning."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._abi import DOSE_COLUMNS
from ._arguments import PerRecord
from ._arrays import integers, one_or_each, reals, vector_of_integers
from ._errors import Error

_WHOLE = ("cmt", "evid", "addl", "ss", "before_records")


@dataclass(frozen=True, eq=False)
class Doses:
    """Dosing records, or a whole event table, as NONMEM's columns. One number stands for a column.

    `counts` says how many rows each member has; without it, all members share them.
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
    dur: ArrayLike | None = None
    # The columns of a study that say that its records are not all alike.
    _record_columns: tuple[str, ...] = field(default=(), repr=False)
    # For each member of a study: its id, and the numbers of its records' rows in the table.
    _origins: tuple[tuple[Any, NDArray[Any]], ...] = field(default=(), repr=False)

    def columns(self) -> dict[str, NDArray[Any]]:
        """Those that are given, at full length and with the library's types."""
        count = reals(self.time, "time").size
        columns: dict[str, NDArray[Any]] = {}
        for name in (*DOSE_COLUMNS, "dur"):
            value = getattr(self, name)
            if value is not None:
                column = np.full(count, one_or_each(value, name, count))
                columns[name] = integers(column, name) if name in _WHOLE else column
        if self.counts is not None:
            columns["counts"] = vector_of_integers(self.counts, "the doses' counts")
        return columns

    def locate(self, message: str) -> str:
        """Adds the subject and the row of a study to the library's message about a member."""
        place = re.match(r"member (\d+)(?:, dosing record (\d+))?", message)
        if not place or int(place[1]) > len(self._origins):
            return message
        subject, rows = self._origins[int(place[1]) - 1]
        row = "".join(f", row {each}" for each in rows[int(place[2]) - 1 :][:1]) if place[2] else ""
        return f"{message} (subject {subject}{row})"

    def check_record_data(self, data: Any) -> None:
        """Refuses to fit censored records, or those of several kinds, as if they were all alike."""
        values = data.values() if isinstance(data, Mapping) else ()
        if self._record_columns and not any(isinstance(each, PerRecord) for each in values):
            role = self._record_columns[0]
            raise Error(
                f"the study's records differ in {role}, but the observation model has no data per "
                f"record; give it an argument for study.{role}"
                + ("" if role == "cmt" else f", or read the study with {role}=None")
            )
