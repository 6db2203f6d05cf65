"""`offgrad build` and `offgrad explain`. The reference is plain CmdStan's build of each program."""

import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import cmdstan
import stan_runs

MODEL = Path(__file__).parent / "models/unchanged.stan"
POINT = {
    "z": [0.3, -0.4, 0.1, 0.9],
    "tau": 0.8,
    "sigma": 1.3,
    "slope": 0.6,
    "share": [0.2, 0.3, 0.5],
    "rate": 0.7,
}
PROFILE = {"OFFGRAD_PROFILE": "1"}
ALWAYS = {"OFFGRAD_OFFLOAD": "always", **PROFILE}

pytestmark = pytest.mark.skipif(
    os.environ.get("OFFGRAD_PREBUILT") == "1", reason="these tests compile their models"
)


def data_of(rows=40, **changes):
    return {
        "N": rows,
        "G": 4,
        "group": [1 + n % 4 for n in range(rows)],
        "count": [n % 5 for n in range(rows)],
        "y": [math.sin(n) for n in range(rows)],
        "least": -1e6,
        "broken": [0] * 7,
        "is_loud": 0,
        "prior": {"1": 0.5, "2": 2},
        **changes,
    }


def offgrad(prefix, *arguments, status=0, **settings):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    done = subprocess.run(
        [prefix / "bin/offgrad", *arguments],
        env={**environment, "CMDSTAN": str(cmdstan.locate()), **settings},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    variables = cmdstan.draft_variables(cmdstan.locate(), tmp_path_factory.mktemp("draft"))
    variables.remove("STAN_THREADS=true")  # which the command must set itself
    return ["--", "-j1", *variables]


@pytest.fixture(scope="module")
def build(prefix, draft):
    """build(model) returns what the command printed. The executable lies beside the model."""
    return lambda model, *more: offgrad(prefix, "build", model, *draft, *more)


@pytest.fixture(scope="module")
def plain(build_model):
    return build_model(MODEL)


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("""it's "a" $(folder)""", numbered=False)
    model = Path(shutil.copy(MODEL, folder))
    assert "15 of the 22 statements" in build(model)
    assert sorted(path.name for path in folder.iterdir()) == ["unchanged", "unchanged.stan"]
    return folder / "unchanged"


@pytest.fixture
def run(tmp_path):
    """run(executable, method, data, settings) returns the text printed, and the columns written."""

    def start(executable, method, data, settings=None):
        point = stan_runs.write_json(tmp_path / "point.json", POINT)
        arguments = method.format(point=point).split()
        printed = stan_runs.run(executable, arguments, data, tmp_path, settings)
        return printed, stan_runs.read_csv(tmp_path / "output.csv")

    return start


LOG_PROB = "log_prob constrained_params={point}"


def has_run_the_region(printed):
    """The first call is only compared with Stan's."""
    row = re.search(r"(\d+) +(\d+) .* the term offgrad_region_lp", printed)
    return bool(row) and int(row[1]) - int(row[2]) > 1 and "runs in Stan" not in printed


@pytest.mark.parametrize(
    "method",
    [
        LOG_PROB,
        LOG_PROB + " jacobian=0",
        "sample num_warmup=0 num_samples=3 adapt engaged=0 algorithm=hmc stepsize=0.01 engine=nuts"
        " max_depth=3 init={point}",
        "optimize iter=4 init={point}",
        "pathfinder num_paths=1 max_lbfgs_iters=4 num_draws=3 num_psis_draws=3 init={point}",
        "variational iter=10 eval_elbo=5 adapt engaged=0 eta=0.1 output_samples=2 init={point}",
        "laplace mode={point} draws=2 calculate_lp=1",
    ],
    ids=lambda method: method.split()[0],
)
def test_each_method_writes_what_plain_stan_writes(plain, built, run, method):
    method += " random seed=3"
    _, expected = run(plain, method, data_of())
    printed, found = run(built, method, data_of(), ALWAYS)
    assert has_run_the_region(printed)
    assert list(found) == list(expected)
    for name, column in expected.items():
        assert found[name] == pytest.approx(column, rel=1e-6, abs=1e-8), name


def test_the_executable_has_threads(built):
    assert "STAN_THREADS=true" in subprocess.check_output([built, "info"], text=True)


@pytest.mark.parametrize("slope", [0.6, -0.6])
def test_a_constant_in_a_branch_is_dropped_as_stan_drops_it(plain, built, slope):
    data, point = data_of(count=[4] * 40), {**POINT, "slope": slope}
    value, gradient = stan_runs.log_prob(plain, data, point)
    assert stan_runs.log_prob(built, data, point, ALWAYS) == (
        pytest.approx(value, rel=1e-13),
        pytest.approx(gradient, rel=1e-12),
    )


@pytest.mark.parametrize(
    ("rows", "offload", "moves"), [(40, "auto", False), (9000, "", True), (9000, "never", False)]
)
def test_the_cost_rule_leaves_a_small_model_to_stan(built, run, rows, offload, moves):
    printed, _ = run(built, LOG_PROB, data_of(rows), {"OFFGRAD_OFFLOAD": offload, **PROFILE})
    assert has_run_the_region(printed) == moves


def test_a_reject_has_stans_own_message(built, run):
    with pytest.raises(cmdstan.CmdStanError) as failure:
        run(built, LOG_PROB, data_of(least=0), ALWAYS)
    assert "unchanged_model_namespace::log_prob: expected[" in str(failure.value)
    assert f"{built}.stan', line 33, column 2" in str(failure.value)
    assert "offgrad:" not in str(failure.value)


@pytest.mark.parametrize(
    ("which", "name"),
    list(enumerate(["turned", "steps", "heights", "heights", "heading", "balance", "capped"])),
)
def test_a_transformed_parameter_keeps_its_constraint(built, run, which, name):
    """The profile counts a reject only if the region found it, and not just Stan."""
    data = data_of(broken=[1.5 * (i == which) for i in range(7)])
    with pytest.raises(cmdstan.CmdStanError, match=rf"(?s)log_prob: {name}.* 1 +1 .* the term"):
        run(built, LOG_PROB, data, ALWAYS)


def test_prints_are_those_of_plain_stan(plain, built, run):
    method = "optimize iter=2 init={point}"
    expected = re.findall("shown .*", run(plain, method, data_of(is_loud=1))[0])
    printed, _ = run(built, method, data_of(is_loud=1), ALWAYS)
    assert has_run_the_region(printed)
    assert "shown 1.1" in expected
    assert re.findall("shown .*", printed) == expected


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("OFFGRAD_LIBRARY", "cannot load the offgrad library"), ("OFFGRAD_CC", "/absent")],
)
def test_stan_takes_over_if_offgrad_cannot_run(plain, built, run, tmp_path, setting, cause):
    settings = {**ALWAYS, "OFFGRAD_BACKEND": "cpu", setting: "/absent"}
    settings["OFFGRAD_CACHE_DIR"] = str(tmp_path / "code")
    printed, found = run(built, LOG_PROB, data_of(), settings)
    [line] = re.findall("offgrad: the model runs in Stan, because .*", printed)
    assert cause in line
    assert found == run(plain, LOG_PROB, data_of())[1]


def test_a_wrong_setting_is_named(built, run):
    with pytest.raises(cmdstan.CmdStanError, match="OFFGRAD_OFFLOAD is yes, but must be auto"):
        run(built, LOG_PROB, data_of(), {"OFFGRAD_OFFLOAD": "yes"})


DECLARING = """
functions {
  #include half.stan
  int half_term_setup();
  real half_term_log_density(int plan, real x);
}
data { real top; }
transformed data { int plan = half_term_setup(); }
parameters { real rate; }
model {
  target += half_term_log_density(plan, rate);
  rate ~ normal(0, 2);
  target += uniform_cdf(rate | 0, top);
}
"""


@pytest.fixture(scope="module")
def declaring(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("declaring")
    (folder / "half.stan").write_text("real half(real x) { return -x^2 / 2; }")
    (folder / "2-ways.stan").write_text(DECLARING)
    assert "2 of the 3 statements" in build(folder / "2-ways.stan", "STANCFLAGS=--O1")
    return folder / "2-ways"


def test_a_program_may_also_declare_offgrads_functions(declaring, run):
    printed, found = run(declaring, LOG_PROB, {"top": 2}, ALWAYS)
    assert has_run_the_region(printed)
    value, slope = (column[0] for column in found.values())
    assert value == pytest.approx(-0.625 * 0.7**2 + 0.35)
    assert slope == pytest.approx(-1.25 * 0.7 + 0.5)


def test_the_guard_leaves_a_difference_to_stan(declaring, run):
    """Above its upper bound, CmdStan's uniform_cdf is 0, and offgrad's is 1."""
    printed, found = run(declaring, LOG_PROB, {"top": 0.5}, ALWAYS)
    assert "Stan's log density is -0.30625, and offgrad's 0.69375" in printed
    assert found["lp__"] == pytest.approx([-0.30625])


def reasons(printed):
    """For each line that starts a statement, why it stays in Stan, or an empty text."""
    found = re.findall(
        r"(?m)^.*?:(\d+): (?:Stan|offgrad) .*\n(?:    because (.*))?",
        printed.split("When a draw")[0],
    )
    return {int(line): reason for line, reason in found}


def test_explain_says_why_a_statement_stays(prefix):
    found = reasons(offgrad(prefix, "explain", MODEL))
    assert [line for line in found if found[line]] == [34, 35, 44, 45, 46, 47, 49]
    assert found[34] == "Stan checks that it is a row_stochastic_matrix"
    assert "the function lambert_w0 is outside" in found[35]
    assert found[45] == "line 46 changes before afterwards, in Stan"
    assert found[46] == "line 47 needs before"
    assert found[47] == "it prints"
    assert found[49].startswith("prior is complex, a tuple")


def places(printed):
    found = re.findall(r"(?m)^.*?:(\d+): (\w+) ", printed.split("When a draw")[0])
    return {int(line): place for line, place in found}


@pytest.mark.parametrize(
    ("rows", "settings", "place", "note"),
    [
        (40, {"OFFGRAD_LIBRARY": "/absent"}, "Stan", "too small to gain"),
        (200, {}, "Stan", "the cost rule chooses Stan"),
        (40, {"OFFGRAD_OFFLOAD": "always"}, "CPU", ""),
        (9000, {}, "CPU", "the cost rule chooses offgrad"),
        (9000, {"OFFGRAD_OFFLOAD": "never"}, "Stan", "OFFGRAD_OFFLOAD is never"),
        (9000, {"OFFGRAD_CC": "/absent"}, "Stan", '"/absent" was not found'),
    ],
)
def test_explain_asks_the_executable(prefix, built, tmp_path, rows, settings, place, note):
    data = stan_runs.write_json(tmp_path / "data.json", data_of(rows))
    settings = {"OFFGRAD_BACKEND": "cpu", "OFFGRAD_CACHE_DIR": str(tmp_path / "code"), **settings}
    printed = offgrad(prefix, "explain", f"{built}.stan", "--data", data, **settings)
    before = places(offgrad(prefix, "explain", f"{built}.stan"))
    assert places(printed) == {line: at.replace("offgrad", place) for line, at in before.items()}
    assert note in printed and "Compiling" not in printed


def test_explain_builds_for_itself_and_runs_transformed_data(prefix, built, draft, tmp_path):
    """The executable beside the model is of another program."""
    model = tmp_path / "model.stan"
    model.write_text(
        """data { int N; } transformed data { int M = 1000 * N; } parameters { real x; }
        model { x ~ uniform(50, 60);
          for (m in 1:M) target += -log1p_exp(x * m / M); }"""
    )
    shutil.copy(built, tmp_path / "model")
    data = stan_runs.write_json(tmp_path / "data.json", {"N": 100})
    refusal = offgrad(prefix, "explain", model, "-d", data, *draft, status=1, OFFGRAD_BACKEND="cpu")
    assert "give some with --parameters" in refusal and refusal.count("Rejecting") == 1
    start = ["-p", stan_runs.write_json(tmp_path / "start.json", {"x": 55})]
    printed = offgrad(prefix, "explain", model, "-d", data, *start, *draft, OFFGRAD_BACKEND="cpu")
    assert printed.count("the cost rule chooses") == 1
    assert "Compiling" in printed and places(printed) == {2: "CPU", 3: "CPU"}
    assert (tmp_path / "model").read_bytes() == built.read_bytes()


def test_explain_passes_on_what_stan_says_of_bad_data(prefix, built, tmp_path):
    data = tmp_path / "data.json"
    assert "cannot read" in offgrad(prefix, "explain", f"{built}.stan", "-d", data, status=1)
    stan_runs.write_json(data, data_of(y=[1.5]))
    assert "variable name=y" in offgrad(prefix, "explain", f"{built}.stan", "-d", data, status=1)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "x ~ std_normal();\ntarget += target();\nx ~ normal(1, 2);",
            ["line 3 may read target()", "target is outside", ""],
        ),
        ("int n = x > 0;\nprint(n);\nx ~ normal(n, 1);", ["line 3 needs n", "prints", "integer n"]),
        (
            "real a = x, b = x;\nx ~ normal(b, 1);\nif (x > 0) { print(a); (a, b) = (1, 2); }",
            ["line 4 needs", "line 4 changes b", "prints"],
        ),
        (
            "array[2] real a = {x, x};\nx ~ normal(a, 1);\nif (x > 0) { print(x); a[(1)] *= 2; }",
            ["line 4 needs a", "line 4 changes a", "prints"],
        ),
        (
            'if (x <= 0) reject("x");\n'
            "if (x < 9) { real a = x; while (a < 9) a *= 2; print(a); }\nx ~ gamma(2, 1);",
            ["line 3 may not end", "prints", ""],
        ),
        (
            "{ real a = x; }\nreal a = lambert_w0(x);\nx ~ normal(a, 1);",
            ["", "lambert_w0", "also called a"],
        ),
        ("{ real a = 1; print(a); }\nreal a = x;\na ~ normal(0, 1);", ["prints", "", ""]),
    ],
)
def test_what_stays_keeps_what_it_needs(prefix, tmp_path, body, expected):
    model = tmp_path / "model.stan"
    model.write_text(f"parameters {{ real x; }} model {{\n{body} }}")
    found = list(reasons(offgrad(prefix, "explain", model)).values())
    assert [bool(reason) for reason in found] == [bool(part) for part in expected]
    assert all(part in reason for part, reason in zip(expected, found, strict=True))


def test_functions_and_bounds_that_stan_must_keep(prefix, tmp_path):
    model = tmp_path / "model.stan"
    model.write_text(
        """functions { real halve(real x) { print(x); return x > 1 ? halve(x / 2) : x; }
          real falling_factorial(real x, real n) { return x * n; } }
        parameters { real x; } transformed parameters { vector<lower=[0, 1]'>[2] v = [x, x]'; }
        model { x ~ normal(0, 1);
          target += halve(x);
          target += falling_factorial(x, 2);
          target += falling_factorial(x, 2.0); }"""
    )
    found = reasons(offgrad(prefix, "explain", model))
    assert found[3] == "its bound is a container"
    assert found[4] == "line 5 may not end unless this has run"
    assert "falling_factorial(real, int) is outside" in found[6]
    assert found[7] == ""


def test_bad_input_is_named(prefix, tmp_path):
    model = tmp_path / "model.stan"
    assert "cannot read" in offgrad(prefix, "build", model, status=1)
    model.write_text("model { y ~ normal(0, 1); }")
    assert f"{model}', line 1" in offgrad(prefix, "build", model, status=1)
    model.write_text("model { }")
    assert "is the model itself" in offgrad(prefix, "build", "-o", model, model, status=1)
    assert "only VARIABLE=VALUE" in offgrad(prefix, "build", model, "data.json", status=2)
    assert list(tmp_path.iterdir()) == [model]
