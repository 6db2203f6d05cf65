"""Covariance matrices in terms against CmdStan: small ones, which stay inline, and large ones."""

import itertools
import math
import random
import re
from pathlib import Path

import pytest

import cmdstan
import stan_runs
import term_cases

TEXTS = (Path(__file__).parent / "models/gp_corpus.stan").read_text().split("\n\n")[1:]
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
SMALL, LARGE = [1, 3, 2], [31, 1, 38]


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


@pytest.mark.parametrize("name", TERMS)
def test_term_agrees_with_stan(prefix, make_case, name):
    term_cases.assert_all_agree(prefix, [make_case(name, SMALL), make_case(name, LARGE)])
