"""Simulate the data of rod.stan, by small steps of Euler's method. None was measured."""

import math
import random

CELLS = 150
SENSORS = range(2, CELLS + 1, 3)
TIMES = (2, 4, 6, 8)
NOISE = 0.1
STEPS_IN_UNIT = 200
FLAW = 90  # the cell where the rod conducts worst


def log_diffusivity(face: int) -> float:
    """Between the cell of this number and the next."""
    return 0.2 - 1.2 * math.exp(-0.5 * ((face - FLAW) / 10) ** 2)


def start() -> list[float]:
    return [math.cos(2 * math.pi * (cell + 0.5) / 15) for cell in range(CELLS)]


def readings() -> list[list[float]]:
    noise, heat, found = random.Random(1), start(), []
    shares = [math.exp(log_diffusivity(face)) / STEPS_IN_UNIT for face in range(1, CELLS)]
    for step in range(1, STEPS_IN_UNIT * TIMES[-1] + 1):
        flows = [0, *(share * (b - a) for share, a, b in zip(shares, heat, heat[1:])), 0]
        heat = [own + right - left for own, left, right in zip(heat, flows, flows[1:])]
        if step / STEPS_IN_UNIT in TIMES:
            found.append([heat[cell - 1] + noise.gauss(0, NOISE) for cell in SENSORS])
    return found
