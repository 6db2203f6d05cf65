#!/usr/bin/env python3
"""Simulates the data of the programs in models/.

Usage: simulate.py FOLDER [--scale 0.01] [NAME ...]     writes FOLDER/NAME.json
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

Data = dict[str, Any]


def scaled(size: int, scale: float) -> int:
    return max(2, round(size * scale))


def coin(rng: Generator, log_odds: np.ndarray) -> np.ndarray:
    return (rng.logistic(size=log_odds.shape) < log_odds).astype(int)


def irt(rng: Generator, scale: float) -> Data:
    persons, items = scaled(20_000, scale), 500
    person = rng.permutation(np.repeat(np.arange(persons), 100))
    item = rng.integers(items, size=person.size)
    gap = rng.normal(size=persons)[person] - rng.normal(size=items)[item]
    y = coin(rng, rng.lognormal(0, 0.3, items)[item] * gap)
    return dict(J=persons, K=items, N=y.size, person=person + 1, item=item + 1, y=y)


def ranking(rng: Generator, scale: float) -> Data:
    """A few players have thousands of matches, and most a handful."""
    players, matches = scaled(5_000, scale), scaled(160_000, scale)
    weight = 1 / np.arange(20, players + 20)
    a, b = rng.choice(players, size=(2, matches), p=weight / weight.sum())
    skill = rng.normal(size=players)
    won = coin(rng, skill[a] - skill[b]) == 1
    return dict(P=players, N=matches, winner=np.where(won, a, b) + 1, loser=np.where(won, b, a) + 1)


def multilevel(rng: Generator, scale: float) -> Data:
    rows, columns, groups, others = scaled(500_000, scale), 20, scaled(2_000, scale), 200
    x, w = rng.normal(size=(rows, columns)).round(3), rng.normal(size=rows).round(3)
    g, h = rng.integers(groups, size=rows), rng.integers(others, size=rows)
    level, slope = rng.normal(0, 0.3, (2, groups))
    mean = np.exp(
        1
        + x @ rng.normal(0, 0.1, columns)
        + level[g]
        + slope[g] * w
        + rng.normal(0, 0.3, others)[h]
    )
    y = rng.negative_binomial(4, 4 / (4 + mean))
    return dict(
        N=rows, K=columns, G=groups, H=others, y=y, X=x, g=g + 1, h=h + 1, w=w, prior_only=0
    )


def mixture(rng: Generator, scale: float) -> Data:
    rows = scaled(500_000, scale)
    return dict(N=rows, K=6, y=rng.normal(1.5 * rng.integers(6, size=rows), 0.4).round(5))


def hmm(rng: Generator, scale: float) -> Data:
    tracks, steps, states = scaled(2_000, scale), 200, 4
    moves = rng.integers(states, size=(tracks, steps)) * (rng.random((tracks, steps)) < 0.1)
    mean = 1.5 * (moves.cumsum(axis=1) % states) + rng.normal(0, 0.3, (tracks, 1))
    return dict(S=tracks, T=steps, K=states, y=rng.normal(mean, 0.5).round(5))


def choice(rng: Generator, scale: float) -> Data:
    people, options, traits = scaled(1_000, scale), 5, 8
    person = np.repeat(np.arange(people), 100)
    x = rng.normal(size=(person.size, options, traits)).round(3)
    utility = np.einsum("nak,nk->na", x, rng.normal(0.3, 0.5, (people, traits))[person])
    y = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    return dict(N=y.size, A=options, K=traits, P=people, X=x, person=person + 1, y=y + 1)


def superposition(rng: Generator, scale: float) -> Data:
    subjects = scaled(2_000, scale)
    doses, records = rng.integers(4, 29, subjects), rng.integers(6, 19, subjects)
    dose_times = [12.0 * np.arange(count) for count in doses]
    times = [np.sort(rng.uniform(0.2, 12 * d + 36, r)).round(2) for d, r in zip(doses, records)]
    y = []
    for time, dose_time in zip(times, dose_times):
        ke, gap, volume = np.array([0.1, 1.5, 30]) * rng.lognormal(0, 0.25, 3)
        since = np.maximum(time[:, None] - dose_time, 0)
        level = (
            100
            * (np.exp(-ke * since) - np.exp(-(ke + gap) * since)).sum(axis=1)
            * (ke + gap)
            / (volume * gap)
        )
        y.append(level * rng.lognormal(0, 0.2, time.size))
    return dict(
        S=subjects,
        N=records.sum(),
        D=doses.sum(),
        limit=0.2,
        amt=np.full(doses.sum(), 100.0),
        first_record=records.cumsum() - records + 1,
        last_record=records.cumsum(),
        first_dose=doses.cumsum() - doses + 1,
        last_dose=doses.cumsum(),
        time=np.concatenate(times),
        y=np.concatenate(y),
        dose_time=np.concatenate(dose_times),
    )


def predation(rng: Generator, scale: float) -> Data:
    from scipy.integrate import solve_ivp  # only this program needs SciPy

    sites, ts = scaled(1_024, scale), np.linspace(0.5, 10, 20)
    p = np.array([[1.5], [1], [3], [1]]) * rng.lognormal(0, 0.05, (4, sites))

    def slope(_: float, u: np.ndarray) -> np.ndarray:
        prey, hunters = u.reshape(2, sites)
        return np.concatenate([(p[0] - p[1] * hunters) * prey, (p[3] * prey - p[2]) * hunters])

    u = solve_ivp(slope, (0, 10), np.ones(2 * sites), t_eval=ts, rtol=1e-8).y.reshape(2, sites, -1)
    return dict(
        S=sites, T=ts.size, ts=ts, y=(u * rng.lognormal(0, 0.2, u.shape)).transpose(1, 2, 0)
    )


def surface(rng: Generator, scale: float) -> Data:
    x = rng.uniform(0, 10, (scaled(2_048, scale), 2))
    return dict(N=len(x), x=x, y=rng.normal(np.sin(x[:, 0]) * np.cos(x[:, 1]), 0.3))


def intensity(rng: Generator, scale: float) -> Data:
    x = rng.uniform(0, 10, (scaled(2_048, scale), 2))
    return dict(N=len(x), x=x, y=rng.poisson(np.exp(1 + np.sin(x[:, 0]) * np.cos(x[:, 1]))))


def frailty(rng: Generator, scale: float) -> Data:
    rows, columns, hospitals = scaled(100_000, scale), 10, scaled(500, scale)
    x, hospital = rng.normal(size=(rows, columns)).round(3), rng.integers(hospitals, size=rows)
    hazard = np.exp(x @ rng.normal(0, 0.2, columns)) * rng.gamma(5, 0.2, hospitals)[hospital]
    entry = (rng.uniform(0, 0.5, rows) * (rng.random(rows) < 0.3)).round(3)
    death = (entry**1.5 + rng.exponential(1 / hazard)) ** (1 / 1.5) + 0.001
    status = np.where(death > 1.5, 0, rng.choice([1, 2], rows, p=[0.8, 0.2]))
    time = np.minimum(death, 1.5).round(3)
    times = dict(entry=entry, time=time, next_visit=time + 0.25)
    return dict(N=rows, K=columns, H=hospitals, X=x, hospital=hospital + 1, status=status, **times)


def disease(rng: Generator, scale: float) -> Data:
    """The areas are the cells of a grid."""
    cells, weeks = np.arange(1, 1 + 50 * scaled(40, scale)).reshape(-1, 50), 104
    node1 = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    node2 = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    expected = rng.lognormal(1, 0.5, cells.size).round(3)
    temperature = rng.normal(size=(cells.size, weeks)).round(3)
    y = rng.poisson((expected * np.exp(np.sin(cells.ravel() / 200)))[:, None] * 1.1**temperature)
    graph = dict(E=node1.size, node1=node1, node2=node2, scaling_factor=0.9)
    return dict(A=cells.size, T=weeks, y=y, expected=expected, temperature=temperature, **graph)


def recapture(rng: Generator, scale: float) -> Data:
    animals, years = scaled(20_000, scale), 12
    mass, first = rng.normal(size=animals).round(3), rng.integers(years - 1, size=(animals, 1))
    life = rng.geometric(1 / (1 + np.exp(1 + 0.5 * mass)))[:, None]
    age = np.arange(years) - first
    y = (age == 0) | ((age > 0) & (age < life) & (rng.random(age.shape) < 0.6))
    return dict(I=animals, T=years, y=y.astype(int), mass=mass)


def topics(rng: Generator, scale: float) -> Data:
    count, vocabulary, documents = 10, scaled(1_000, scale), scaled(500, scale)
    theta = rng.dirichlet(np.full(count, 0.5), documents)
    phi = rng.dirichlet(np.full(vocabulary, 0.1), count)
    word = np.concatenate([rng.choice(vocabulary, 400, p=shares) for shares in theta @ phi])
    words = dict(N=word.size, word=word + 1, document=np.repeat(np.arange(documents), 400) + 1)
    priors = dict(alpha=np.full(count, 0.5), beta=np.full(vocabulary, 0.1))
    return dict(K=count, V=vocabulary, M=documents, **words, **priors)


def factors(rng: Generator, scale: float) -> Data:
    rows, tests, count = scaled(20_000, scale), 16, 3
    age = rng.normal(size=rows).round(3)
    mean = 0.3 * age[:, None] + rng.normal(size=(rows, count)) @ rng.normal(0, 0.5, (count, tests))
    return dict(N=rows, P=tests, D=count, y=rng.normal(mean).round(3), age=age)


WITH_PEERS = (
    irt,
    ranking,
    multilevel,
    mixture,
    hmm,
    choice,
    superposition,
    predation,
    surface,
    intensity,
)
MODELS = {f.__name__: f for f in (*WITH_PEERS, frailty, disease, recapture, topics, factors)}


def simulate(name: str, scale: float = 1.0) -> Data:
    return MODELS[name](np.random.default_rng(1), scale)


def write_data(name: str, folder: Path, scale: float = 1.0) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(simulate(name, scale), default=lambda array: array.tolist())
    (folder / f"{name}.json").write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("names", nargs="*")
    options = parser.parse_intermixed_args()
    for each in options.names or MODELS:
        write_data(each, options.folder, options.scale)
