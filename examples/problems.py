"""The examples' data as Stan takes it, and where their samplers start."""

from __future__ import annotations

import csv
import gzip
import math
import random
import statistics
from collections import Counter, defaultdict
from datetime import date, datetime
from pathlib import Path

import simulated_buildings
import simulated_plate
import simulated_rod
from posterior import Problem

HERE = Path(__file__).resolve().parent

RATINGS_LABELS = {
    "beta.1": "a service lecture",
    "beta.2": "each semester since it",
    "beta.3": "each year of study",
    "spread.1": "sd of students",
    "spread.2": "sd of lecturers",
    "spread.3": "sd of departments",
}

CO2_LABELS = {
    "theta.1": "trend: magnitude (ppm)",
    "theta.2": "trend: length scale (years)",
    "theta.3": "season: magnitude (ppm)",
    "theta.4": "season: drift time (years)",
    "theta.5": "season: smoothness",
    "theta.6": "short term: magnitude (ppm)",
    "theta.7": "short term: memory (years)",
    "sigma": "noise (ppm)",
}

BIRTHS_LABELS = {
    "theta.1": "trend: magnitude",
    "theta.2": "trend: length scale (days)",
    "theta.3": "season: magnitude",
    "theta.4": "season: drift time (days)",
    "theta.5": "week: magnitude",
    "theta.6": "week: drift time (days)",
    "theta.7": "short term: magnitude",
    "theta.8": "short term: memory (days)",
    "sigma": "noise",
}

DISCOVERIES_LABELS = {
    "level": "log of the typical rate",
    "theta.1": "magnitude",
    "theta.2": "length scale (years)",
}

TREES_LABELS = {
    "level": "log of the typical count",
    "beta.1": "one sd of elevation",
    "beta.2": "one sd of slope",
    "theta.1": "magnitude",
    "theta.2": "length scale (m)",
}
TREES_CELL_METRES = 1000 / 30

THEOPHYLLINE_LABELS = {
    "typical.1": "absorption rate (1/h)",
    "typical.2": "elimination rate (1/h)",
    "typical.3": "volume (L/kg)",
    "spread.1": "sd of log absorption rate",
    "spread.2": "sd of log elimination rate",
    "spread.3": "sd of log volume",
    "sigma": "noise (mg/L)",
}

PHENOBARBITAL_LABELS = {
    "typical.1": "clearance (L/h/kg)",
    "typical.2": "volume (L/kg)",
    "spread.1": "sd of log clearance",
    "spread.2": "sd of log volume",
    "sigma": "sd of log concentration",
}

NIMOTUZUMAB_LABELS = {
    "typical.1": "clearance (L/h)",
    "typical.2": "central volume (L)",
    "typical.3": "exchange (L/h)",
    "typical.4": "peripheral volume (L)",
    "spread.1": "sd of log clearance",
    "spread.2": "sd of log size",
    "sigma": "sd of log concentration",
}

# In mg/L. The published file has no censored samples, so the example censors those below this.
NIMOTUZUMAB_LIMIT = 15

BUILDINGS_LABELS = {
    "p.1.1": "first: heat loss (kW/K)",
    "p.1.2": "first: capacity (kWh/K)",
    "p.1.3": "first: solar aperture (m2)",
    "steps.1": "first: solver's steps",
    "sigma": "noise (K)",
}

PLATE_LABELS = {
    "diffusivity": "diffusivity (cm2/s)",
    "peak": "the flash's peak (K)",
    "sigma": "noise (K)",
}

INFLUENZA_LABELS = {
    "log_reproduction.7": "log R0, mid-January",
    "log_reproduction.11": "log R0, mid-February",
    "log_reproduction.16": "log R0, mid-March",
    "overdispersion": "overdispersion",
}

ROD_LABELS = {
    f"log_diffusivity.{face}": f"log diffusivity at cell {face}" for face in (30, 60, 90, 120)
}


def read_rows(name: str) -> list[dict[str, str]]:
    content = (HERE / name).read_bytes()
    content = gzip.decompress(content) if name.endswith(".gz") else content
    return list(csv.DictReader(content.decode().splitlines()))


def ratings(last_student: float = math.inf, last_lecturer: float = math.inf) -> Problem:
    rows = read_rows("ratings.csv.gz")
    rows = [row for row in rows if int(row["s"]) <= last_student and int(row["d"]) <= last_lecturer]
    data: dict[str, object] = {
        "N": len(rows),
        "K": 3,
        "X": [
            [int(row["service"]) - 0.5, int(row["lectage"]) - 3, (int(row["studage"]) - 5) / 2]
            for row in rows
        ],
        "rating": [int(row["y"]) for row in rows],
    }
    inits = {"cuts": [-2.4, -1.1, 0.2, 1.5], "beta": [0.0] * 3, "spread": [0.5, 0.8, 0.15]}
    scales = [0.05, 0.01, 0.01, 0.01, 0.02, 0.006, 0.015, 0.02, 0.025, 0.3]
    noise = random.Random(1)
    for name, column, scale in [
        ("student", "s", 0.6),
        ("lecturer", "d", 0.3),
        ("department", "dept", 0.6),
    ]:
        numbers: dict[str, int] = {}
        data[name] = [numbers.setdefault(row[column], len(numbers) + 1) for row in rows]
        data[f"{name}s"] = len(numbers)
        inits[f"by_{name}"] = [noise.gauss(0, 0.5) for _ in numbers]
        scales += [scale] * len(numbers)
    return Problem(data, inits, scales, dense_metric=False)


def co2_record(months: int | None = None) -> tuple[list[float], list[float]]:
    """The years and values of every weekly measurement, or of the last `months` monthly means."""
    groups: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in read_rows("co2.csv"):
        if row["co2"]:
            days = (datetime.strptime(row["date"], "%Y%m%d").date() - date(1980, 1, 1)).days
            period = row["date"][:6] if months else row["date"]
            groups[period].append((1980 + days / 365.25, float(row["co2"])))
    kept = list(groups.values())[-(months or 0) :]
    return (
        [statistics.fmean(year for year, _ in group) for group in kept],
        [statistics.fmean(ppm for _, ppm in group) for group in kept],
    )


def forecast_years(count: int) -> list[float]:
    """The middles of the `count` months that follow the record."""
    return [2002 + (month + 0.5) / 12 for month in range(count)]


def co2(months: int | None = None, forecast_months: int = 0) -> Problem:
    years, concentrations = co2_record(months)
    data = {
        "N": len(years),
        "x": years,
        "concentration": concentrations,
        "N_new": forecast_months,
        "x_new": forecast_years(forecast_months),
    }
    if months:
        inits = {"theta": [54, 60, 2.6, 125, 1.4, 0.54, 1.6], "sigma": 0.16}
        scales = [0.37, 0.41, 0.29, 0.39, 0.16, 0.15, 0.33, 0.09]
    else:
        inits = {"theta": [47, 52, 2.4, 125, 1.3, 0.57, 0.8], "sigma": 0.295}
        scales = [0.36, 0.23, 0.28, 0.34, 0.13, 0.09, 0.2, 0.02]
    return Problem(data, inits, scales, dense_metric=True)


def births(days: int | None = None) -> Problem:
    """Each day from 1969 to 1988, or the last `days`. The parts are drawn on 49 days each: over the
    whole record, through the last year, and over the last seven weeks."""
    counts = [int(row["births"]) for row in read_rows("births.csv.gz")][-(days or 0) :]
    last, steps = len(counts) - 1, range(49)
    shown = [[last * k / 48 for k in steps], [last - 365 + 365 * k / 48 for k in steps]]
    shown.append([last - 48 + k for k in steps])
    data = {"N": len(counts), "day": list(range(len(counts))), "count": counts}
    inits = {"theta": [0.08, 1500, 0.02, 30000, 0.06, 60000, 0.025, 1.5], "sigma": 0.015}
    scales = [0.2, 0.2, 0.2, 0.4, 0.25, 0.5, 0.03, 0.06, 0.08]
    return Problem(data | {"K": len(steps), "shown": shown}, inits, scales, dense_metric=True)


def discoveries_record() -> tuple[list[int], list[int]]:
    """The years, and the number of great inventions and discoveries in each."""
    rows = read_rows("discoveries.csv")
    return [int(row["year"]) for row in rows], [int(row["discoveries"]) for row in rows]


def discoveries() -> Problem:
    years, counts = discoveries_record()
    data = {"N": len(years), "year": years, "count": counts}
    inits = {"level": 1.0, "theta": [0.5, 15], "z": [0.0] * len(years)}
    return Problem(data, inits, [0.25, 0.35, 0.5, *[0.9] * len(years)], dense_metric=False)


def tree_cells(columns: int = 30) -> list[dict[str, str]]:
    """The plot's cells, in so many of its 30 columns from the left."""
    return [row for row in read_rows("trees.csv") if int(row["column"]) <= columns]


def trees(columns: int = 30) -> Problem:
    cells = tree_cells(columns)

    def standardised(name: str) -> list[float]:
        values = [float(cell[name]) for cell in cells]
        return list(map(statistics.NormalDist.from_samples(values).zscore, values))

    data = {
        "N": len(cells),
        "centre": [
            [(int(cell[axis]) - 0.5) * TREES_CELL_METRES for axis in ("column", "row")]
            for cell in cells
        ],
        "terrain": list(zip(standardised("elevation"), standardised("slope"))),
        "count": [int(cell["trees"]) for cell in cells],
    }
    inits = {"level": 1.3, "beta": [0.3, 0.3], "theta": [1.2, 60]}
    return Problem(data, inits, [0.2, 0.15, 0.1, 0.1, 0.1], dense_metric=True)


def theophylline() -> Problem:
    """The ten samples that each subject gave after the dose."""
    subjects: dict[str, list[dict[str, str]]] = defaultdict(list)
    for row in read_rows("theophylline.csv"):
        if float(row["Time"]) > 0:
            subjects[row["Subject"]].append(row)
    records = list(subjects.values())
    data = {
        "subjects": len(records),
        "samples": len(records[0]),
        "dose": [float(rows[0]["Dose"]) for rows in records],
        "ts": [[float(row["Time"]) for row in rows] for rows in records],
        "concentration": [[float(row["conc"]) for row in rows] for rows in records],
    }
    typical = [1.5, 0.085, 0.46]
    inits = {
        "typical": typical,
        "spread": [0.6, 0.2, 0.2],
        "log_own": [[math.log(value) for value in typical]] * len(records),
        "sigma": 1.0,
    }
    own_scales = [scale for scale in (0.15, 0.1, 0.05) for _ in records]
    scales = [0.2, 0.07, 0.05, 0.2, 0.3, 0.25, *own_scales, 0.07]
    return Problem(data, inits, scales, dense_metric=False)


def phenobarbital() -> Problem:
    """Each row of the file is a dose or a sample."""
    infants: dict[str, list[dict[str, str]]] = defaultdict(list)
    for row in read_rows("phenobarbital.csv"):
        infants[row["Subject"]].append(row)
    doses = [[row for row in rows if row["dose"]] for rows in infants.values()]
    samples = [[row for row in rows if row["conc"]] for rows in infants.values()]
    data = {
        "infants": len(infants),
        "weight": [float(rows[0]["Wt"]) for rows in infants.values()],
        "counts": list(map(len, samples)),
        "ts": [float(row["time"]) for rows in samples for row in rows],
        "concentration": [float(row["conc"]) for rows in samples for row in rows],
        "dose_counts": list(map(len, doses)),
        "time": [float(row["time"]) for rows in doses for row in rows],
        "amt": [float(row["dose"]) for rows in doses for row in rows],
    }
    inits = {
        "typical": [0.005, 1.0],
        "spread": [0.2, 0.2],
        "z": [[0.0, 0.0]] * len(infants),
        "sigma": 0.12,
    }
    own_scales = [scale for scale in (0.8, 0.45) for _ in infants]
    return Problem(data, inits, [0.05, 0.03, 0.25, 0.12, *own_scales, 0.09], dense_metric=False)


def nimotuzumab_samples() -> tuple[list[float], list[float]]:
    """Each sample's hours since the last dose, and its log concentration or else the limit's."""
    waits, values, dosed = [], [], math.nan
    for row in read_rows("nimotuzumab.csv"):
        if row["EVID"] == "1":
            dosed = float(row["TIME"])
        else:
            waits.append(float(row["TIME"]) - dosed)
            values.append(max(float(row["DV"]), math.log(NIMOTUZUMAB_LIMIT)))
    return waits, values


def nimotuzumab() -> Problem:
    """The file is an event table, whose columns go to offgrad as they are."""
    rows = read_rows("nimotuzumab.csv")
    samples = [row for row in rows if row["EVID"] == "0"]
    row_counts = Counter(row["ID"] for row in rows)
    _, values = nimotuzumab_samples()
    data = {
        "patients": len(row_counts),
        "row_counts": list(row_counts.values()),
        **{name: [float(row[name.upper()]) for row in rows] for name in ("time", "amt", "rate")},
        "evid": [int(row["EVID"]) for row in rows],
        "counts": list(Counter(row["ID"] for row in samples).values()),
        "ts": [float(row["TIME"]) for row in samples],
        "dv": values,
        "is_censored": [int(value == math.log(NIMOTUZUMAB_LIMIT)) for value in values],
    }
    inits = {
        "typical": [0.008, 1.5, 0.012, 1.5],
        "spread": [0.4] * 2,
        "z": [[0.0] * 2] * len(row_counts),
        "sigma": 0.6,
    }
    own_scales = [scale for scale in (0.4, 0.5) for _ in row_counts]
    scales = [0.17, 0.15, 0.5, 0.4, 0.25, 0.25, *own_scales, 0.05]
    return Problem(data, inits, scales, dense_metric=False)


def buildings(count: int = 8, hours: int = 72) -> Problem:
    simulated = simulated_buildings.simulate(count, hours)
    data = {
        "buildings": count,
        "hours": hours,
        "outdoor": [building.outdoor for building, _ in simulated],
        "sun": [building.sun for building, _ in simulated],
        "heating": [building.heating for building, _ in simulated],
        "indoor": [readings for _, readings in simulated],
    }
    inits = {"p": [[0.2, 12, 5]] * count, "sigma": 0.3}
    own_scales = [scale for scale in (0.01, 0.05, 0.08) for _ in range(count)]
    return Problem(data, inits, [*own_scales, 0.04], dense_metric=False)


def plate() -> Problem:
    """The grid has a point at each whole centimetre inside the plate."""
    n = int(simulated_plate.SIDE) - 1
    inside = range(1, n + 1)
    data = {
        "n": n,
        "spacing": 1.0,
        "spot": [simulated_plate.shape(x, y, 0) for y in inside for x in inside],
        "sensors": len(simulated_plate.SENSORS),
        "sensor_cells": [(y - 1) * n + x for x, y in simulated_plate.SENSORS],
        "times": len(simulated_plate.TIMES),
        "ts": list(simulated_plate.TIMES),
        "readings": simulated_plate.readings(),
    }
    inits = {"diffusivity": 0.8, "peak": 35, "sigma": 0.7}
    return Problem(data, inits, [0.02, 0.015, 0.09], dense_metric=True)


def influenza_cases() -> list[int]:
    """From week 49 of 2007 to week 20 of 2008."""
    rows = read_rows("influenza.csv")
    return [
        int(row["cases"])
        for row in rows
        if (2007, 49) <= (int(row["year"]), int(row["week"])) <= (2008, 20)
    ]


def influenza() -> Problem:
    """It assumes 23 million people, that 1% of cases are reported, and stages of 2 and 3 days."""
    cases = influenza_cases()
    weeks = len(cases)
    data = {"weeks": weeks, "cases": cases, "reporting": 23e4, "onset": 7 / 2, "recovery": 7 / 3}
    start = [0.4 - 0.9 * week / weeks for week in range(weeks)]
    inits = {"log_reproduction": start, "log_seed": -11.5, "overdispersion": 0.3}
    return Problem(data, inits, [*[0.05] * weeks, 0.3, 0.3], dense_metric=False)


def rod() -> Problem:
    data = {
        "cells": simulated_rod.CELLS,
        "start": simulated_rod.start(),
        "sensors": len(simulated_rod.SENSORS),
        "sensor_cells": list(simulated_rod.SENSORS),
        "times": len(simulated_rod.TIMES),
        "ts": list(simulated_rod.TIMES),
        "readings": simulated_rod.readings(),
        "noise": simulated_rod.NOISE,
    }
    faces = simulated_rod.CELLS - 1
    return Problem(data, {"shock": [0.0] * faces}, [0.3] * faces, dense_metric=False)
