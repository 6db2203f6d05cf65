"""The examples fit, agree with their twins in plain Stan, and draw their charts."""

import difflib
import functools
import math
import os
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

import charts
import cmdstan
import posterior
import predictive_check
import problems
import simulated_buildings
import simulated_plate
import simulated_rod
import stan_runs

MONTHS, FORECAST_MONTHS = 48, 24
BIRTH_DAYS = 400
BUILDINGS, HOURS = 3, 48
TREE_COLUMNS = 6
FORECASTS = ["forecast.1", f"forecast.{FORECAST_MONTHS}"]
PROBLEMS = {
    "ratings": problems.ratings(500, 150),
    "co2": problems.co2(MONTHS, FORECAST_MONTHS),
    "births": problems.births(BIRTH_DAYS),
    "discoveries": problems.discoveries(),
    "trees": problems.trees(TREE_COLUMNS),
    "theophylline": problems.theophylline(),
    "phenobarbital": problems.phenobarbital(),
    "nimotuzumab": problems.nimotuzumab(),
    "buildings": problems.buildings(BUILDINGS, HOURS),
    "plate": problems.plate(),
    "influenza": problems.influenza(),
    "rod": problems.rod(),
}
# Draws per chain. With 400, an unlucky chain leaves theophylline's spread.1 an ESS under 100, and
# a seed's luck differs between machines.
DRAWS = {"births": 50, "theophylline": 2000, "rod": 150}
# The examples that have twins, and what to compare.
EXAMPLES = {
    "co2": [*problems.CO2_LABELS, *FORECASTS],
    "theophylline": list(problems.THEOPHYLLINE_LABELS),
}
# The programs that go through `offgrad build` as they are.
UNCHANGED = {**EXAMPLES, "ratings": list(problems.RATINGS_LABELS)}


@pytest.fixture(scope="module")
def executable(build_model, prefix):
    """executable(stem) waits for a model. All compile in the background, while others sample.

    NAME_plain is plain CmdStan's build of a program, and NAME_built is offgrad's of the same.
    """

    def build(stem):
        name, _, way = stem.partition("_")
        model = problems.HERE / (
            f"{name}_plain.stan" if way and name in EXAMPLES else f"{name}.stan"
        )
        if way == "built" and os.environ.get("OFFGRAD_PREBUILT") != "1":
            return cmdstan.offgrad_build(model, prefix / f"stan/{stem}_draft", 1)
        plain = way == "plain"
        options = {"name": f"{stem}_draft", "offgrad": not plain, "draft_level": 2 if plain else 0}
        return build_model(model, **options)

    pool = ThreadPoolExecutor(2)
    stems = [f"{name}_{way}" for name in UNCHANGED for way in ("plain", "built")]
    stems += [name for name in PROBLEMS if name not in ("ratings", "influenza", "rod")]
    stems += ["influenza_built", "rod_built"]
    builds = {stem: pool.submit(build, stem) for stem in stems}
    yield lambda stem: builds[stem].result()
    pool.shutdown(cancel_futures=True)


@pytest.fixture(scope="module")
def fit(executable):
    @functools.cache
    def sample(stem):
        problem = PROBLEMS[stem.partition("_")[0]]
        draws = DRAWS.get(stem.removesuffix("_built"), 400)
        settings = {"OFFGRAD_THREADS": "1", "OFFGRAD_OFFLOAD": "always", "OFFGRAD_PROFILE": "1"}
        return posterior.sample(executable(stem), problem, 2, draws, settings=settings)

    return sample


@pytest.mark.parametrize("stem", [*EXAMPLES, *(f"{name}_built" for name in UNCHANGED)])
def test_posterior_matches_plain_stan(fit, stem):
    name = stem.removesuffix("_built")
    with ThreadPoolExecutor() as pool:
        ours, plain = pool.map(fit, [stem, f"{name}_plain"])
    assert ours.total("divergent__") <= 2
    if stem != name:
        calls, rejects = re.search(r"(\d+) +(\d+) .* offgrad_region_lp", ours.printed).groups()
        assert int(calls) - int(rejects) > ours.total("n_leapfrog__")
    for parameter in UNCHANGED[name]:
        a, b = (posterior.summarise(each.draws(parameter)) for each in (ours, plain))
        assert a.ess > 100 and a.r_hat < 1.05, parameter
        error = math.sqrt(a.sd**2 / a.ess + b.sd**2 / b.ess)
        assert abs(a.mean - b.mean) < 4 * error, parameter
        assert a.sd == pytest.approx(b.sd, rel=0.3), parameter


@pytest.mark.parametrize("name", EXAMPLES)
def test_porting_the_fit_changes_at_most_ten_lines(name):
    ours, plain = (
        (problems.HERE / f"{stem}.stan").read_text().partition("generated quantities")[0]
        for stem in (name, f"{name}_plain")
    )
    edits = difflib.SequenceMatcher(None, plain.splitlines(), ours.splitlines()).get_opcodes()
    changed = sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")
    assert 0 < changed <= 10


def test_the_records_are_whole():
    assert problems.ratings().data["N"] == 73421
    assert problems.co2().data["N"] == 2225


def assert_drawn(svg, observations, times):
    """The chart has a dot for each observation, and a band at each time, all within its frame."""
    root = ElementTree.fromstring(svg)
    dots = [(dot.get("cx"), dot.get("cy")) for dot in root.findall(".//{*}circle")]
    band = [pair.split(",") for pair in root.find(".//{*}polygon").get("points").split()]
    assert (len(dots), len(band)) == (observations, 2 * times)
    assert all(0 < float(x) < charts.WIDTH and 0 < float(y) < charts.HEIGHT for x, y in dots + band)


def test_forecast_continues_the_record_and_is_drawn(fit):
    _, record = problems.co2_record(MONTHS)
    first, last = (posterior.summarise(fit("co2").draws(name)) for name in FORECASTS)
    # The record rose by 1 to 3 ppm a year, and a month's value repeats its season.
    assert 0.5 < first.mean - record[-12] < 3
    assert 1 < last.mean - record[-1] < 6
    assert last.sd > 1.5 * first.sd
    assert_drawn(charts.co2_forecast(fit("co2"), MONTHS, FORECAST_MONTHS), MONTHS, FORECAST_MONTHS)


def test_births_are_fewest_on_sundays_and_most_in_late_summer(fit):
    trend, season, week = (
        [statistics.fmean(draws) for draws in charts.pooled(fit("births"), f"part.{term}", 49)]
        for term in (1, 2, 3)
    )
    assert all(9500 < births < 11500 for births in trend)
    assert 200 < 365 * season.index(max(season)) / 48 < 280
    assert week.index(min(week)) % 7 == 0 and 0.75 < min(week) < 0.87
    drawn = charts.birth_parts(fit("births"), PROBLEMS["births"])
    for svg, observations in zip(drawn.values(), (BIRTH_DAYS, 0, 0), strict=True):
        assert_drawn(svg, observations, 49)


def test_latent_rate_follows_the_counts_and_is_drawn(fit):
    result = fit("discoveries")
    years, counts = problems.discoveries_record()
    assert result.total("divergent__") <= 8
    for name in problems.DISCOVERIES_LABELS:
        assert posterior.summarise(result.draws(name)).r_hat < 1.1, name
    rates = [statistics.fmean(draws) for draws in charts.pooled(result, "rate", len(years))]
    assert sum(rates) == pytest.approx(sum(counts), rel=0.02)
    assert rates[years.index(1887)] > 2 * rates[years.index(1957)]
    assert_drawn(charts.discovery_rate(result), len(years), len(years))


def test_the_trees_rate_follows_their_counts_and_is_mapped(fit):
    result, counts = fit("trees"), PROBLEMS["trees"].data["count"]
    assert sum(problems.trees().data["count"]) == 3604
    assert result.total("divergent__") <= 2
    for name in problems.TREES_LABELS:
        assert posterior.summarise(result.draws(name)).r_hat < 1.1, name
    rates = [statistics.median(draws) for draws in charts.pooled(result, "rate", len(counts))]
    assert sum(rates) == pytest.approx(sum(counts), rel=0.02)
    assert all(abs(rate - count) < 3 * math.sqrt(rate) for rate, count in zip(rates, counts))
    cells = ElementTree.fromstring(charts.tree_map(result, TREE_COLUMNS)).findall("{*}rect[@x]")
    shades = [float(cell.get("fill-opacity")) for cell in cells]
    assert len(cells) == len(counts) and shades[counts.index(max(counts))] == 1


def test_phenobarbital_likelihood_is_that_of_superposed_doses(executable):
    problem = PROBLEMS["phenobarbital"]
    rows = problems.read_rows("phenobarbital.csv")
    assert (len(problem.data["amt"]), len(problem.data["ts"])) == (589, 155)

    def log_likelihood(clearance, volume):
        total = 0
        for sample in (row for row in rows if row["conc"]):
            given = [row for row in rows if row["Subject"] == sample["Subject"] and row["dose"]]
            waits = [(float(sample["time"]) - float(row["time"]), row["dose"]) for row in given]
            left = sum(float(d) * math.exp(-clearance / volume * t) for t, d in waits if t > 0)
            ratio = float(sample["conc"]) * volume * float(sample["Wt"]) / left
            total -= (math.log(ratio) / problem.inits["sigma"]) ** 2 / 2
        return total

    # The inits are at the mode of the prior of log(typical), so the likelihood alone has a slope.
    clearance, volume = problem.inits["typical"]
    up, down = math.exp(1e-5), math.exp(-1e-5)
    slopes = [
        (log_likelihood(clearance * up, volume) - log_likelihood(clearance * down, volume)) / 2e-5,
        (log_likelihood(clearance, volume * up) - log_likelihood(clearance, volume * down)) / 2e-5,
    ]
    _, gradient = stan_runs.log_prob(executable("phenobarbital"), problem.data, problem.inits)
    assert gradient[:2] == pytest.approx(slopes, rel=1e-3)


def test_phenobarbital_converges(fit):
    assert fit("phenobarbital").total("divergent__") <= 2
    for name in problems.PHENOBARBITAL_LABELS:
        assert posterior.summarise(fit("phenobarbital").draws(name)).r_hat < 1.1, name


def test_nimotuzumab_likelihood_is_that_of_superposed_infusions(executable):
    problem = PROBLEMS["nimotuzumab"]
    rows = problems.read_rows("nimotuzumab.csv")
    limit = math.log(problems.NIMOTUZUMAB_LIMIT)
    assert 30 < sum(problem.data["is_censored"]) < 50

    def log_likelihood(clearance, central, exchange, peripheral):
        loss, out, back = clearance / central, exchange / central, exchange / peripheral
        middle = (loss + out + back) / 2
        gap = math.sqrt(middle**2 - loss * back)
        modes = [(middle + d, (middle + d - back) / (2 * d)) for d in (gap, -gap)]
        total = 0
        for index, sample in enumerate(rows):
            if sample["EVID"] == "1":
                continue
            amount = 0
            for dose in rows[:index]:
                if dose["ID"] == sample["ID"] and dose["EVID"] == "1":
                    since, rate = float(sample["TIME"]) - float(dose["TIME"]), float(dose["RATE"])
                    ended = max(0, since - float(dose["AMT"]) / rate)
                    for k, share in modes:
                        amount += rate * share * (math.exp(-k * ended) - math.exp(-k * since)) / k
            error = statistics.NormalDist(math.log(amount / central), problem.inits["sigma"])
            dv = float(sample["DV"])
            total += math.log(error.cdf(limit) if dv < limit else error.pdf(dv))
        return total

    # The prior of log(typical) is normal.
    typical, slopes = problem.inits["typical"], []
    for k, median in enumerate([0.01, 3, 0.02, 2.5]):
        up, down = (
            log_likelihood(*(x * math.exp(step * (j == k)) for j, x in enumerate(typical)))
            for step in (1e-4, -1e-4)
        )
        slopes.append((up - down) / 2e-4 - math.log(typical[k] / median) / 0.5**2)
    _, gradient = stan_runs.log_prob(executable("nimotuzumab"), problem.data, problem.inits)
    assert gradient[:4] == pytest.approx(slopes, rel=1e-4)


def test_nimotuzumab_predicts_its_medians_and_is_drawn(fit):
    result = fit("nimotuzumab")
    assert result.total("divergent__") <= 8
    for name in problems.NIMOTUZUMAB_LABELS:
        assert posterior.summarise(result.draws(name)).r_hat < 1.1, name
    check = predictive_check.nimotuzumab(result)
    median = check.percentiles[50]
    inside = [a <= x <= b for a, x, b in zip(median.low, median.observed, median.high)]
    assert sum(inside) >= len(inside) - 1
    assert_drawn(predictive_check.draw(check), len(check.waits), len(check.times))


def test_buildings_recover_what_was_simulated(fit):
    truth = {"sigma": simulated_buildings.NOISE}
    for i, (building, _) in enumerate(simulated_buildings.simulate(BUILDINGS, HOURS), 1):
        own = [building.loss, building.capacity, building.aperture]
        truth.update({f"p.{i}.{j}": value for j, value in enumerate(own, 1)})
    for name, value in truth.items():
        summary = posterior.summarise(fit("buildings").draws(name))
        # The priors alone have a deviation of over half their median.
        assert summary.r_hat < 1.1 and summary.sd < 0.4 * value, name
        assert abs(summary.mean - value) < 4 * summary.sd, name
    assert min(fit("buildings").draws("steps.1")[0]) >= HOURS  # no step crosses a knot


def test_influenza_spreads_faster_while_it_rises(fit):
    result, cases = fit("influenza_built"), problems.influenza_cases()
    rising, falling = (posterior.summarise(result.draws(f"log_reproduction.{w}")) for w in (7, 16))
    assert rising.low > 0 > falling.high and max(rising.r_hat, falling.r_hat) < 1.1
    for week, count in enumerate(cases, 1):
        expected = posterior.summarise(result.draws(f"expected.{week}")).mean
        assert count < 50 or 0.5 < expected / count < 2, week
    assert_drawn(charts.influenza_cases(result), len(cases), len(cases))


def test_the_rod_recovers_its_field_of_diffusivities(fit):
    result, faces = fit("rod_built"), range(1, simulated_rod.CELLS)
    assert "runs in Stan" not in result.printed and result.total("divergent__") <= 2
    summaries = [posterior.summarise(result.draws(f"log_diffusivity.{face}")) for face in faces]
    for face, summary in zip(faces, summaries):
        assert abs(summary.mean - simulated_rod.log_diffusivity(face)) < 4 * summary.sd, face
    assert summaries[simulated_rod.FLAW - 1].high < -0.3  # the prior's median is 0
    assert_drawn(charts.rod_diffusivity(result), len(faces), len(faces))


def test_plate_recovers_what_was_simulated(fit):
    truth = [simulated_plate.DIFFUSIVITY, simulated_plate.PEAK, simulated_plate.NOISE]
    assert fit("plate").total("divergent__") <= 2
    for name, value, most_sd in zip(problems.PLATE_LABELS, truth, [0.04, 0.04, 0.2]):
        summary = posterior.summarise(fit("plate").draws(name))
        assert summary.r_hat < 1.1 and summary.sd < most_sd * value, name
        assert abs(summary.mean - value) < 4 * summary.sd, name
