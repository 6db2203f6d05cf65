"""Simulate the data of plate.stan from the heat equation's exact solution. None was measured."""

from __future__ import annotations

import math
import random

DIFFUSIVITY = 0.97  # cm^2/s
PEAK = 40.0  # K
NOISE = 0.5  # of the sensors, in K
SIDE = 17.0  # cm
CENTRE = (8.0, 9.0)
RADIUS = 2.5  # the standard deviation of the Gaussian spot
SENSORS = [(8, 9), (11, 9), (8, 4), (4, 12), (13, 13), (2, 7)]
TIMES = range(1, 11)


def profile(x: float, centre: float, time: float) -> float:
    """The solution along one axis. Mirror images of the spot keep both edges at zero."""
    variance = RADIUS**2 + 2 * DIFFUSIVITY * time
    images = [(sign, sign * centre + 2 * k * SIDE) for k in (-1, 0, 1) for sign in (1, -1)]
    total = sum(sign * math.exp(-((x - at) ** 2) / (2 * variance)) for sign, at in images)
    return RADIUS / math.sqrt(variance) * total


def shape(x: float, y: float, time: float) -> float:
    """The temperature after a flash with a peak of 1."""
    return profile(x, CENTRE[0], time) * profile(y, CENTRE[1], time)


def readings() -> list[list[float]]:
    """By time and sensor. They are the same on every call."""
    noise = random.Random(7)
    return [[noise.gauss(PEAK * shape(x, y, time), NOISE) for x, y in SENSORS] for time in TIMES]
