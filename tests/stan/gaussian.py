"""Data for interfaces/gaussian.stan, and its posterior in closed form."""

import math
import shutil
import statistics
from pathlib import Path

import pytest

SOURCES = Path(__file__).with_name("interfaces")
SPACING, MAGNITUDE, LENGTH_SCALE, SIGMA = 0.25, 0.8, 0.6, 0.3
SEEN = [-0.1, -0.5, -0.4, -0.9, -0.8, -1.2, -1.1, -1.6]
TS = [SPACING * (i + 1) for i in range(len(SEEN))]
DATA = {"N": len(TS), "ts": TS, "seen": SEEN, "theta": [MAGNITUDE, LENGTH_SCALE], "sigma": SIGMA}


def copy_model(folder):
    folder.mkdir(exist_ok=True)
    shutil.copy(SOURCES / "decay.stan", folder)
    return Path(shutil.copy(SOURCES / "gaussian.stan", folder))


def regression(rows):
    """The posterior of b ~ normal(0, 1), given rows (x, y, sd) of y ~ normal(b x, sd)."""
    precision = 1 + sum((x / sd) ** 2 for x, _, sd in rows)
    mean = sum(x * y / sd**2 for x, y, sd in rows) / precision
    return statistics.NormalDist(mean, precision**-0.5)


def posterior(speed=1):
    """By parameter, if the right-hand side is -speed * rate * y."""
    rho = math.exp(-SPACING / LENGTH_SCALE)  # on a grid, this GP is an autoregression
    innovation = MAGNITUDE * math.sqrt(1 - rho**2)
    steps = [(1 - rho, b - rho * a, innovation) for a, b in zip(SEEN, SEEN[1:])]
    return {
        "level": regression([(1, SEEN[0], MAGNITUDE), *steps]),
        "rate": regression([(-speed * t, y, SIGMA) for t, y in zip(TS, SEEN)]),
        "slope": regression([(t, y - 0.5, SIGMA) for t, y in zip(TS, SEEN)]),
    }


def assert_mode(values, speed=1):
    for name, exact in posterior(speed).items():
        assert values[name] == pytest.approx(exact.mean, abs=0.01 * exact.stdev), name


def assert_draws(draws):
    """The bounds are five standard errors of 1,000 independent draws."""
    for name, exact in posterior().items():
        found = statistics.NormalDist.from_samples(map(float, draws[name]))
        assert found.mean == pytest.approx(exact.mean, abs=0.16 * exact.stdev), name
        assert found.stdev == pytest.approx(exact.stdev, rel=0.11), name
