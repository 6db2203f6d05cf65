"""Covariance matrices in terms against CmdStan: small ones, which stay inline, and large ones."""

import itertools
import math
import random
import re
import shutil
from pathlib import Path

import pytest

import cmdstan
import stan_runs
import term_cases
from test_build import ALWAYS, build, draft, has_run_the_region  # noqa: F401

MODELS = Path(__file__).parent / "models"
TEXTS = (MODELS / "gp_corpus.stan").read_text().split("\n\n")[1:]
SIGNATURE = re.compile(r" (\w+_term_\w+)\((.*?)\) \{", flags=re.DOTALL)
TERMS = {SIGNATURE.search(text)[1]: text for text in TEXTS}

PRELUDE = """real weighed(vector x) {
  return dot_product(x, cos(linspaced_vector(rows(x), 1, rows(x))));
}
real weighed(matrix x) { return weighed(to_vector(x)); }
"""
BLOCKS = """
data {
  int which; int N; array[3] int sizes; array[N] int label; array[N] real t; array[N] vector[2] x;
  vector[N] y; array[3] vector[N] Y; matrix[N, N] distances;
}
parameters { real a; real l; real s; vector[3] v; vector[N] z; }
"""
SMALL, LARGE = [1, 2, 1], [31, 1, 38]
READ_THE_FACTOR = {"builtin_term_other_uses", "builtin_term_shared_factor"}
ALSO_SMALL = {"none_term_stationary", "builtin_term_replicates", "builtin_term_ragged_groups"}


def argument_names(name):
    return re.findall(r" (\w+)(?:,|$)", SIGNATURE.search(TERMS[name])[2])


def inputs(sizes):
    """The data and the parameters. Two of the points x coincide."""
    n, draw = sum(sizes), random.Random(1)

    def normals(count):
        return [draw.gauss(0, 1) for _ in range(count)]

    t = list(itertools.accumulate(draw.uniform(0.05, 0.3) for _ in range(n)))
    x = [normals(2) for _ in range(n - 1)]
    data = {"N": n, "sizes": sizes, "label": [1 + i % 3 for i in range(n)], "t": t}
    data |= {"x": [*x, x[0]], "y": normals(n), "Y": [normals(n) for _ in range(3)]}
    data["distances"] = [[abs(a - b) for a in t] for b in t]
    return data, {"a": 1.3, "l": 0.7, "s": 0.4, "v": [0.9, 1.6, 0.5], "z": normals(n)}


def as_argument(name, value, is_data):
    dims, values = [], [value]
    while isinstance(values[0], list):
        dims, values = [*dims, len(values[0])], [each for row in values for each in row]
    return term_cases.argument(name, values, dims, isinstance(values[0], int), is_data)


@pytest.fixture(scope="module")
def make_case(build_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gps")
    functions = "functions {" + PRELUDE + "\n".join(TERMS.values()) + "}"
    calls = [
        f"if (which == {k}) target += {name}({', '.join(argument_names(name))});\n"
        for k, name in enumerate(TERMS)
    ]
    (folder / "term_gps.stan").write_text(f"{functions}{BLOCKS}model {{\n{''.join(calls)}}}")
    executable = build_model(folder / "term_gps.stan")

    def make(name, sizes):
        data, point = inputs(sizes)
        named = {key: as_argument(key, value, key in data) for key, value in (data | point).items()}
        arguments = [named[each] for each in argument_names(name)]
        case = term_cases.Case(f"gps/{name}/{data['N']}", PRELUDE + TERMS[name], name, arguments)
        file = stan_runs.write_json(folder / "point.json", point)
        data["which"] = list(TERMS).index(name)
        try:
            stan_runs.run(executable, ["log_prob", f"constrained_params={file}"], data, folder)
        except cmdstan.CmdStanError as error:
            return case._replace(**term_cases.stans_failure(str(error), functions))
        answer = (column[0] for column in stan_runs.read_csv(folder / "output.csv").values())
        value = next(answer)
        assert math.isfinite(value)
        for each in map(named.get, point):
            each["gradient"] = [next(answer) for _ in each["values"]]
        return case._replace(value=value, tolerance=1e-9)

    return make


def methods(dump):
    """How the sites in a dump factor their matrices."""
    found = re.findall(
        r"^== line \d+ (?:has a GP with|forms the factor of) (.*)", dump, re.MULTILINE
    )
    return {
        {"a matrix": "matrix", "a generated kernel": "generated"}.get(x, "builtin") for x in found
    }


@pytest.mark.parametrize("name", TERMS)
def test_term_agrees_with_stan(prefix, make_case, name, monkeypatch, capfd):
    monkeypatch.setenv("OFFGRAD_DUMP", "1")
    kind = name.split("_")[0]
    term_cases.assert_all_agree(prefix, [make_case(name, LARGE)])
    dump = capfd.readouterr().err
    assert methods(dump) == {kind} - {"none"}
    is_formed = kind in ("matrix", "none") or name in READ_THE_FACTOR
    last_passes = re.findall(r"after place\n.*?\n==", dump, re.DOTALL)
    assert is_formed or f"[{sum(LARGE) ** 2}]" not in "".join(last_passes)
    if name in ALSO_SMALL:
        term_cases.assert_all_agree(prefix, [make_case(name, SMALL)])
        assert not methods(capfd.readouterr().err)


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):  # noqa: F811
    model = Path(shutil.copy(MODELS / "unchanged_gps.stan", tmp_path_factory.mktemp("built")))
    assert "12 of the 12 statements" in build(model)
    return model.with_suffix("")


@pytest.mark.parametrize("sizes", [SMALL, LARGE, [50, 50, 50]])
def test_a_built_program_drops_the_constants_that_stan_drops(built, sizes, tmp_path):
    data, point = inputs(sizes)
    arguments = [
        "log_prob",
        f"constrained_params={stan_runs.write_json(tmp_path / 'p.json', point)}",
    ]
    stan_runs.run(built, arguments, data, tmp_path, {"OFFGRAD_OFFLOAD": "never"})
    expected = stan_runs.read_csv(tmp_path / "output.csv")
    printed = stan_runs.run(built, arguments, data, tmp_path, {**ALWAYS, "OFFGRAD_DUMP": "1"})
    assert has_run_the_region(printed)
    assert ("has a GP with the kernel exponential" in printed) == (sizes != SMALL)
    assert "forms the factor of the kernel" not in printed
    for name, column in stan_runs.read_csv(tmp_path / "output.csv").items():
        assert column == pytest.approx(expected[name], rel=1e-8), name


@pytest.mark.parametrize("sizes", [SMALL, LARGE])
def test_a_covariance_that_nothing_uses_keeps_its_constraint(built, sizes):
    data, point = inputs(sizes)
    with pytest.raises(cmdstan.CmdStanError, match="only_checked is not positive definite"):
        stan_runs.log_prob(built, data, point | {"s": -1.2}, ALWAYS)


def test_a_draw_has_the_matrices_that_stan_writes(built, tmp_path):
    data, point = inputs(LARGE)
    init = stan_runs.write_json(tmp_path / "point.json", point)
    method = ["sample", "num_warmup=0", "num_samples=2", "algorithm=fixed_param", f"init={init}"]
    stan_runs.run(built, method, data, tmp_path, {"OFFGRAD_OFFLOAD": "never"})
    expected = stan_runs.read_csv(tmp_path / "output.csv")
    printed = stan_runs.run(built, method, data, tmp_path, ALWAYS)
    assert "a GP of 70 points" in printed
    assert "runs in Stan" not in printed
    found = stan_runs.read_csv(tmp_path / "output.csv")
    assert list(found) == list(expected)
    assert all(found[name] == pytest.approx(expected[name], abs=1e-8) for name in found)
