"""offgrad.pymc's Ops in PyTensor graphs."""

import pickle
import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from cases import CASES, X, assert_close, expected, plain_posterior, posterior, weights

import offgrad
import offgrad.pymc as host

Y = np.sin(X[:, 0])
# Numba takes seconds for each graph, so the default mode has the tests that sample.
QUICK = pytensor.compile.Mode("py", "fast_run")


def compile_case(made, wanted, mode, knows_shapes=False):
    inputs = [
        pt.tensor(shape=each.shape if knows_shapes else [None] * each.ndim) for each in made.inputs
    ]
    result = made.ours(host, *inputs)
    gradient = pytensor.grad((result * weights(wanted[0])).sum(), inputs)
    return pytensor.function(inputs, [result, *gradient], mode=mode)


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients(name):
    made = CASES[name]()
    wanted = expected(made, made.inputs)
    assert_close(compile_case(made, wanted, QUICK, knows_shapes=True)(*made.inputs), wanted)
    compiled = compile_case(made, wanted, "FAST_COMPILE")
    assert_close(pickle.loads(pickle.dumps(compiled))(*made.inputs), wanted)


@pytest.mark.filterwarnings("error:Numba will use object mode")
@pytest.mark.parametrize("mode", ["JAX", "NUMBA"])
@pytest.mark.parametrize("name", ["marginal_of_two_columns", "trajectories"])
def test_other_back_ends(name, mode):
    made = CASES[name]()
    wanted = expected(made, made.inputs)
    assert_close(compile_case(made, wanted, mode)(*made.inputs), wanted)


@pytest.mark.parametrize("mode", ["JAX", "NUMBA"])
def test_a_compiled_function_serves_a_new_process(mode):
    gp, noise = offgrad.GP(X), pt.scalar()
    compiled = pytensor.function([noise], host.gp_marginal(gp, Y, [1, 1], noise), mode=mode)
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(0.1))"
    command = [sys.executable, "-W", "error:Numba will", "-c", program]
    printed = subprocess.check_output(command, input=pickle.dumps(compiled))
    assert_close(float(printed), gp.marginal(Y, [1, 1], 0.1).value)


def test_a_density_and_its_gradient_take_one_evaluation():
    context, theta = offgrad.Context(), pt.vector()
    value = host.gp_marginal(offgrad.GP(X, context=context), Y, theta, 0.1)
    pytensor.function([theta], [value, pytensor.grad(value, theta)], mode=QUICK)([1, 1])
    assert context.counter("evaluations") == 1


def test_importing_it_leaves_jax_alone():
    program = "import sys, offgrad.pymc; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_reject_is_minus_infinity():
    noise = pt.scalar()
    value = host.gp_marginal(offgrad.GP([0, 0], "exp_quad"), [0, 0], [1, 1], noise)
    both = pytensor.function([noise], [value, pytensor.grad(value, noise)], mode=QUICK)
    assert both(0) == [-np.inf, 0]
    assert_close(both(1), [-np.log(2 * np.pi) - np.log(3) / 2, -2 / 3])


def test_a_wrong_shape_is_named_as_soon_as_it_is_known():
    gp, y = offgrad.GP(X), pt.vector()
    with pytest.raises(offgrad.Error, match=r"y has the shape \(11,\)"):
        host.gp_marginal(gp, Y[1:], [pt.scalar(), 1])
    with pytest.raises(offgrad.Error, match=r"y has the shape \(11,\)"):
        host.gp_marginal(gp, y, [1, 1]).eval({y: Y[1:]}, mode=QUICK)
    with pytest.raises(offgrad.Error, match="x is symbolic"):
        offgrad.GP(pytensor.shared(X))
    with pytest.raises(offgrad.Error, match="theta must be a rectangular array"):
        host.gp_marginal(gp, y, [y, 1])


@pytest.mark.parametrize("mode", [QUICK, "JAX", "NUMBA"])
def test_prediction_and_leave_one_out(mode):
    theta, at = pt.vector(), np.array([1.3, 0.7])
    results = posterior(host, offgrad.GP(X, "exp_quad"), theta)
    shapes = [(3, 2), (3,), (12, 2), (12,), (12, 2), (3,), (3,)]
    assert [each.type.shape for each in results] == shapes
    assert_close(pytensor.function([theta], results, mode=mode)(at), plain_posterior(at))
