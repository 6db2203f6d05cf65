"""A short simulation-based calibration gives uniform ranks, and a wrong model does not."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import calibrate


@pytest.fixture(scope="module")
def built():
    with ThreadPoolExecutor() as pool:
        list(pool.map(calibrate.build, calibrate.SIMULATORS))


@pytest.mark.parametrize(("name", "replications"), [("gp", 200), ("population", 100)])
def test_ranks_are_uniform(built, name, replications):
    result = calibrate.calibrate(name, replications)
    assert result.is_uniform(), result.report()


@pytest.mark.parametrize("name", calibrate.SIMULATORS)
def test_a_mistake_in_the_model_shows(built, name):
    result = calibrate.calibrate(name, 30, mistaken=True)
    assert not result.is_uniform(), result.report()


@pytest.mark.parametrize(
    ("bias", "width", "passes"), [(0, 1, True), (0.3, 1, False), (0, 0.8, False), (0, 1.25, False)]
)
def test_the_verdict_sees_bias_and_width(bias, width, passes):
    """On the ranks of a normal posterior that is off by so much."""
    truths = np.random.default_rng(1).normal(size=1000)
    ranks = stats.norm.cdf(truths, bias, width)
    assert calibrate.Calibration({"x": ranks}, 0).is_uniform() == passes
