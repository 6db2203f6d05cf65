"""What all objects have in common: inputs, errors, pickling, threads and memory."""

import contextlib
import gc
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import offgrad
from offgrad import GLM, GP, ODE

X, Y = np.array([[1.0, 0], [1, 1], [0, 1]]), np.array([1.0, 0, 1])
DECAY = "vector f(real t, vector y, vector theta) { return -theta .* y; }"


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        np.ma.array,
        lambda a: np.repeat(a[::-1], 2, 0)[::-2],
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a, dtype="Int64"),
        *(lambda a, t=t: a.astype(t) for t in ["?", "u1", "i8", "f2", "f4", "g", ">f8", "O"]),
    ],
)
def test_any_layout_or_type(convert):
    glm = GLM(convert(X), convert(Y), "normal_id")
    r = glm.log_likelihood(convert(Y), convert(X[1]), convert(np.ones(3)))
    assert_allclose(r.d_beta, -X.T @ X @ X[1])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: GP(X).marginal(Y[:2], [1, 1]), r"y has the shape \(2,\), but needs \(3,\)"),
        (lambda: GP(X).marginal(Y, [1, 1, 1, 1]), "has 4 hyperparameters, but needs 2"),
        (lambda: GP(X).marginal(Y, [[1, 1]] * 2), "theta is for 2 groups"),
        (lambda: GP(X).marginal(Y * 1j, [1, 1]), "y must be .* real numbers"),
        (lambda: GP(X).marginal(Y, [1, 1], gradient="x"), "no derivative for 'x'"),
        (lambda: GP(X, "matern").marginal(Y, [1, 1]), "not a built-in kernel; those are"),
        (lambda: GP(X, "exp_quad + dot_prod").marginal(Y, [1, 1, 1]), r"\(theta1, theta2\)"),
        (lambda: GP(X).predict([1, 2], Y, [1, 1]), r"x_new .* needs \(new points, 2\)"),
        (lambda: GLM(X, Y, "logistic"), "must be one of normal_id"),
        (lambda: GLM(X, np.ma.array(Y, mask=[0, 1, 0]), "normal_id"), "nan"),
        (lambda: GLM(list(np.ma.array(X, mask=np.eye(3, 2, -1)))), "row 2: x is nan"),
        (lambda: GP([(0, 1), (2, np.ma.masked)]).marginal([1, 2], [1, 1]), r"x\[2, 2\] is nan"),
        (lambda: GP(X, noise_per="row"), "must be 'point' or 'group'"),
        (lambda: GP(X, counts=[3, 0, 0]).marginal(Y, [1, 1], [1, 2, 3]), "noise_per"),
        (lambda: GLM(X, Y, "normal_id").log_likelihood(0, [1, 1]), "needs sigma"),
        (lambda: ODE("model.stan"), "pass a pathlib.Path"),
        (lambda: ODE(DECAY, rtol=0), "rtol must be one positive number"),
        (lambda: ODE(DECAY.replace("-", "@")).solve([1], 0, [1], [1]), ":1:"),
        (lambda: ODE(DECAY).solve(X, 0, [1], X[:2]), "y0 is for 3 members, but theta is for 2"),
        (lambda: ODE(DECAY).solve([1], 0, [1], {"k": 1}), "theta has 'k'"),
        (lambda: ODE(DECAY).bind(0, [1], counts=[0.5]), "counts must hold whole numbers"),
        (lambda: ODE(DECAY).bind(0, [1], data={"k": 1}), "the arguments are: theta"),
        (lambda: offgrad.Context(backend="tpu"), "backend"),
        (lambda: GLM(X, context=offgrad.Context(backend="cuda:15")), "(?i)cuda|GPU"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(offgrad.Error, match=message):
        call()


ODD = [None, "a", [], [[]], [[1], [1, 2]], {}, -1, np.nan, 10**400, np.ones((0, 2)), X[None], len]


@pytest.mark.parametrize(
    "call, arguments",
    [
        (lambda x, c, *rest: GP(x, counts=c).marginal(*rest), (X, [1, 2], Y, [1, 1], 0.1)),
        (lambda *a: GP(X).predict(*a[:4], normals=a[4]), (X[:1], Y, [1, 1], 0.1, [1])),
        (lambda x, y, f, *p: GLM(x, y, f).log_likelihood(*p), (X, Y, "normal_id", 0, [1, 1], 1)),
        (lambda source, *rest: ODE(source).solve(*rest), (DECAY, [1, 1], 0, [1], [1, 1])),
        (lambda *a: ODE(DECAY).bind(0, [1], doses=offgrad.Doses(*a)).solve(X, X), ([0], 1, 1)),
    ],
)
def test_odd_arguments_raise_only_our_errors(call, arguments):
    call(*arguments)
    for position in range(len(arguments)):
        for odd in ODD:
            with contextlib.suppress(offgrad.Error, offgrad.Rejected):
                call(*arguments[:position], odd, *arguments[position + 1 :])


def test_used_objects_pickle_into_another_process():
    context = offgrad.Context(backend="cpu", threads=1)
    ensemble = ODE(DECAY, outputs=[2], context=context).bind(0, [1], doses=offgrad.Doses([0], 1, 2))
    objects = GP(X), GLM(X, Y, "poisson_log", context=context), ensemble
    use = (
        "[a.marginal([1, 0, 1], [1, 1]).value, b.log_likelihood(0, [1, 2]).value, "
        "c.solve([1, 1], [1, 2]).y.item()]"
    )
    expected = eval(use, dict(zip("abc", objects)))
    script = f"import pickle, sys; a, b, c = pickle.load(sys.stdin.buffer); print({use})"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(objects))
    assert printed.decode().strip() == str(expected)
    assert pickle.loads(pickle.dumps(offgrad.Rejected("why", 3))).code == 3


def test_an_object_keeps_its_includes_as_they_were(tmp_path):
    (tmp_path / "outer.stan").write_text("#include inner.stan")
    inner = tmp_path / "inner.stan"
    inner.write_text('real scale(real p) {\n  if (p < 0) reject("no");\n  return 2 * p;\n}')
    rhs = "#include outer.stan\nvector f(real t, vector y, real p) { return [scale(p)]'; }"
    kernel = tmp_path / "kernel.stan"
    kernel.write_text("#include outer.stan\nreal k(real a, real b, real p) { return scale(p); }")
    ode, gp = ODE(rhs, include_paths=tmp_path), GP([0.0], kernel)
    assert_allclose(ode.solve([0], 0, [1], 1.0).y, 2)
    pickled = pickle.dumps((ode, gp))

    inner.write_text("real scale(real p) { return 3 * p; }")
    assert_allclose(ode.solve([0], 0, [2], 1.0).y, 4)
    assert_allclose(ODE(rhs, include_paths=tmp_path).solve([0], 0, [2], 1.0).y, 6)
    inner.unlink()
    for each_ode, each_gp in (ode, gp), pickle.loads(pickled):
        assert_allclose(each_ode.solve([0], 0, [3], 1.0).y, 6)
        assert_allclose(each_gp.marginal([0], 1.0).value, -np.log(4 * np.pi) / 2)
        with pytest.raises(offgrad.Rejected, match=r"inner\.stan:2:14"):
            each_gp.marginal([0], -1.0)
    with pytest.raises(offgrad.Error, match=r"outer\.stan:1:1: cannot find .* inner\.stan"):
        GP([0.0], kernel)


def test_threads_share_an_object():
    gp = GP(X)
    thetas = [[1, 1 + i] if i % 2 else [1, 1, 1 + i] for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda theta: gp.marginal(Y, theta, 0.1).value, thetas))
    assert found == [gp.marginal(Y, theta, 0.1).value for theta in thetas]


def test_a_call_releases_the_gil():
    ode = ODE("vector f(real t, vector y) { return [y[2], -y[1]]'; }", "rk45", max_steps=10**8)
    ensemble, stamps = ode.bind(0, [1e6]), []
    ensemble.solve([0, 0])

    def solve():
        stamps.append(time.perf_counter())
        ensemble.solve([1, 0])
        stamps.append(time.perf_counter())

    thread, ticks = threading.Thread(target=solve), []
    thread.start()
    while thread.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(0.001)
    start, end = stamps
    assert any(0.25 < (tick - start) / (end - start) < 0.75 for tick in ticks)


def test_warm_calls_allocate_nothing_and_objects_give_their_memory_back():
    context = offgrad.Context(backend="cpu")
    gp, y = GP(X, context=context), Y.copy()
    gp.marginal(y, [1, 1], 0.1)
    before = context.counter("allocations"), sys.getrefcount(y)
    gp.marginal(y, [2, 1], 0.1)
    assert (context.counter("allocations"), sys.getrefcount(y)) == before
    assert gp.plan([1, 1]).backend == "cpu" and context.counter("host_bytes") > 0
    assert "cpu: works" in context.describe()
    del gp
    gc.collect()
    assert context.counter("host_bytes") == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda context: ODE(DECAY, context=context).solve([1], 0, [1], [1]),
        lambda context: ODE(DECAY, context=context).bind(0, [1]).solve([1], [1]),
        lambda context: GP(X, context=context).predict(X, Y, [1, 1], 0.1),
        lambda context: GLM(X, Y, "normal_id", context=context).log_likelihood(0, [1, 1], 1),
    ],
)
def test_a_passing_object_needs_no_collection_of_cycles(call):
    context = offgrad.Context(backend="cpu")
    gc.disable()
    try:
        call(context)
        assert context.counter("host_bytes") == 0 < context.counter("peak_bytes")
    finally:
        gc.enable()


CTRL_C = """
import os, signal, threading, time
import offgrad

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
source = "vector f(real t, vector y, real w) { return [y[2], -w * y[1]]'; }"
ode = offgrad.ODE(source, "rk45", max_steps=2**31 - 1, context=offgrad.Context(backend="cpu"))
ode.solve([1, 0], 0, [1], 1.0)
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
began = time.monotonic()
try:
    ode.solve([1, 0], 0, [1e8], [1.0] * 64)
except KeyboardInterrupt:
    print(time.monotonic() - began, ode.solve([1, 0], 0, [1], 1.0).y[0, 0, 0])
"""


def test_ctrl_c_stops_a_solve_that_would_take_minutes():
    done = subprocess.run([sys.executable, "-c", CTRL_C], capture_output=True, timeout=60)
    seconds, position = map(float, done.stdout.split())
    assert seconds < 10
    assert position == pytest.approx(np.cos(1), rel=1e-5)


def test_a_missing_cuda_library_is_named_with_the_remedy(tmp_path):
    """In a copy of the package, the CUDA module needs a library that is then removed."""
    shutil.copytree(Path(offgrad.__file__).parent, tmp_path / "offgrad")
    module, needed = tmp_path / "offgrad/prefix/lib/offgrad/cuda.so", tmp_path / "libnvrtc.so.99"
    module.parent.mkdir(exist_ok=True)
    empty = ["cc", "-shared", "-x", "c", "/dev/null", "-x", "none", "-Wl,--no-as-needed"]
    subprocess.run([*empty, "-o", needed], check=True)
    subprocess.run([*empty, needed, "-o", module], check=True)
    needed.unlink()
    program = """import offgrad
print(offgrad.GP(range(500), context=offgrad.Context(backend="auto")).plan([1, 1]).backend)
offgrad.GLM([[1]], context=offgrad.Context(backend="cuda"))"""
    command, copy = [sys.executable, "-c", program], {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, env=os.environ | copy, capture_output=True, text=True)
    assert done.stdout == "cpu\n"
    assert re.search(r"Error: .*LD_LIBRARY_PATH.*libnvrtc\.so\.99", done.stderr)
