"""Data for models/mapped.stan, which is built with and without MPI."""

import math
from pathlib import Path

MODEL = Path(__file__).parent / "models/mapped.stan"


def problem(jobs, rows=80, solves=0, bound=900):
    """The data and a point. The jobs' lengths differ, and the third job's is 0."""
    data = {
        "J": jobs,
        "N": rows,
        "solves": solves,
        "x_r": [[math.sin(7 * j + n + 1) for n in range(rows)] for j in range(jobs)],
        "x_i": [[(j - 2) ** 2 * 3 % rows, bound] for j in range(jobs)],
    }
    own = {"own": [[0.4 * math.cos(j)] for j in range(jobs)]} if jobs else {}
    return data, {"mu": 0.2, "sigma": 1.1, **own}
