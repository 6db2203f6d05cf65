"""Programs that brms writes, and programs of their shape. The reference is Stan's own code in the
same executable, which tests/stan/test_build.py compares with plain CmdStan's."""

import json
import re

import pytest

import brms
import cmdstan
import stan_runs
from test_build import ALWAYS, build, draft, has_run_the_region, offgrad, pytestmark  # noqa: F401

ROWS = 150


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    if not cmdstan.conda_tool():
        pytest.skip("no micromamba, mamba or conda to install brms")
    folder = tmp_path_factory.mktemp("brms")
    brms.write_models(folder, ROWS)
    return folder


def lines_in_stan(prefix, model):
    return re.findall(
        r"(?m)^.*?:\d+: Stan +(.*)", offgrad(prefix, "explain", model).split("\n\n")[0]
    )


def assert_agrees_with_stan(executable, data, folder, tolerance=1e-7):
    """At a random point, which Stan draws as its initial values."""
    method = "sample num_warmup=0 num_samples=1 algorithm=fixed_param init=0.7 random seed=1"
    never = {"OFFGRAD_OFFLOAD": "never"}
    stan_runs.run(executable, method.split(), data, folder, never)
    point = (folder / "output.csv").rename(folder / "point.csv")

    def log_prob(settings):
        method = ["log_prob", f"constrained_params={point}"]
        printed = stan_runs.run(executable, method, data, folder, settings)
        return printed, [column[0] for column in stan_runs.read_csv(folder / "output.csv").values()]

    printed, found = log_prob(ALWAYS)
    assert has_run_the_region(printed), printed
    value, *gradient = log_prob(never)[1]
    assert found[0] == pytest.approx(value, rel=1e-9)
    assert found[1:] == pytest.approx(gradient, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("name", brms.names())
def test_a_model_moves_whole_and_keeps_its_gradient(prefix, build, generated, tmp_path, name):  # noqa: F811
    model = generated / f"{name}.stan"
    assert lines_in_stan(prefix, model) == []
    build(model)
    data = json.loads(model.with_suffix(".json").read_text())
    # Stan's gradient of normal_lcdf is an approximation.
    tolerance = 1e-3 if name in ("cumulative", "truncated") else 1e-7
    assert_agrees_with_stan(model.with_suffix(""), data, tmp_path, tolerance)


def test_there_are_twenty_models():
    assert len(set(brms.names())) == 20


EFFECTS = range(70)
MIXED = f"""
data {{ int N, prior_only; vector[N] y, {", ".join(f"x{k}" for k in EFFECTS)}; }}
parameters {{ real {", ".join(f"b{k}" for k in EFFECTS)}; real<lower=0> sigma; }}
transformed parameters {{
  real lprior = -lambert_w0(sigma);
  sum_to_zero_matrix[2, 2] spread = [[sigma, -sigma], [-sigma, sigma]];
  lprior += normal_lpdf(b0 | 0, spread[1, 1]);
}}
model {{
  if (!prior_only) {{
    vector[N] mu = y / 2, shift = lambert_w0(sigma) * x0;
    {{
      array[2, N > 0 ? 1 : 2] real scale = {{{{sigma}}, {{spread[1, 1] + 1}}}};
      mu += shift + {" + ".join(f"b{k} * x{k}" for k in EFFECTS)};
      if (N > 2) y ~ normal(mu, scale[2, 1]); else y ~ cauchy(mu, 1);
    }}
  }} else {{
    b1 ~ std_normal();
    target += -lambert_w0(square(b2));
  }}
  target += lprior;
}}
"""


def test_what_must_stay_holds_no_likelihood_back(prefix, build, tmp_path):  # noqa: F811
    """The likelihood shares a block with such a statement, and reads more than 128 variables."""
    model = tmp_path / "mixed.stan"
    model.write_text(MIXED)
    staying = "\n".join(lines_in_stan(prefix, model))
    assert "shift = lambert_w0" in staying
    assert "mu" not in staying
    assert "b1" not in staying
    build(model)
    columns = {f"x{k}": [(n * k % 7) / 20 for n in range(50)] for k in EFFECTS}
    for prior_only in 0, 1:
        data = {"N": 50, "prior_only": prior_only, "y": columns["x3"], **columns}
        assert_agrees_with_stan(tmp_path / "mixed", data, tmp_path)


@pytest.mark.parametrize(
    ("body", "staying"),
    [
        ("if (x > 0) { x ~ normal(0, 1); print(x); }", "if (x > 0) {"),
        ("if (loud(n)) { x ~ normal(0, 1); print(x); }", "if (loud(n)) {"),
        ("{ real a = x; print(a); x ~ normal(0, 1); } { real a = 1; }", "{ real a"),
        ("if (n) { x ~ normal(0, 1); if (x > 0) print(x); else ; }", "if (n) if (x > 0) print"),
    ],
)
def test_a_block_is_opened_only_if_that_changes_nothing(prefix, tmp_path, body, staying):
    model = tmp_path / "model.stan"
    model.write_text(
        "functions { int loud(int n) { print(n); return n; } } data { int n; }\n"
        f"parameters {{ real x; }} model {{\n{body} }}"
    )
    [line] = lines_in_stan(prefix, model)
    assert line.startswith(staying)
