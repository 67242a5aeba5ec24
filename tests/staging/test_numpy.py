"""NumPy programs under `jit`, with the function itself as the oracle."""

import copy
import dataclasses
import logging
import random
import warnings

import jax
import numpy as np
import pytest
from numpy_entries import leaves

import autograph_lite as ag

RANDOM = np.random.default_rng(0)
VECTOR, MATRIX = RANDOM.normal(size=40), RANDOM.normal(size=(40, 40)) + 40 * np.eye(40)


def agrees(function, *arguments):
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    compiled = ag.jit(function)
    got, want = leaves([compiled(*ours), ours]), leaves([function(*theirs), theirs])
    for a, b in zip(got, want, strict=True):
        assert (type(a), np.result_type(a)) == (type(b), np.result_type(b))
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-12)
    (program,) = compiled._programs.values()
    return program._graph.as_text()


def updates_its_argument_in_a_loop(x):
    for _ in range(30):
        x += np.sin(x)


def updates_it_through_a_callee(x):
    def step(y):
        y *= 0.9
        return y

    tail = x[20:]
    while x.max() > 0.5:
        x = step(x)
    return tail.sum()


def reads_and_writes_neighbours(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]
        x[i // 2] -= x[i]
        x[-i] *= x[i // 2] / (1 + x[i // 2] ** 2)


def mirrors_a_prefix(x):
    for k in range(1, len(x)):
        x[:k] += 0.1 * x[k] * np.flip(x[:k])
        x[k] = x[k:1:-1].sum() / k


def filters_alike(x):
    values, places, out = x.copy(), np.arange(len(x)), np.zeros(len(x))
    for step in range(30):
        if not len(values):
            break
        values += 0.2
        is_over = values > 2
        out[places[is_over]] = step
        values, places = values[~is_over], places[~is_over]
    return out, values, places


def filters_apart(x):
    a = b = x[x > -1]
    for step in range(20):
        a, b = a[a > step / 20 - 1], b[b < 2 - step / 20]
    return a, b


def assigns_a_shape(x):
    y = x * 2
    alias, half = y, y[:20]
    y.shape = 5, 8
    alias[0] = 1
    return alias, half


def indexes_by_unsigned_integers(x):
    order = np.argsort(x).astype(np.uint32)
    return x[order[0]], x[order[order[1] : order[1] + 5]]


def divides_integers_by_zero(x):
    whole = (x * 2).astype(int)
    with np.errstate(divide="ignore"):
        return 7 // whole, whole[::-1] % whole


@pytest.mark.parametrize(
    "function",
    [
        updates_its_argument_in_a_loop,
        updates_it_through_a_callee,
        reads_and_writes_neighbours,
        mirrors_a_prefix,
        filters_alike,
        filters_apart,
        assigns_a_shape,
        indexes_by_unsigned_integers,
        divides_integers_by_zero,
    ],
)
def test_a_program_on_a_vector(function):
    agrees(function, VECTOR)


def test_a_triangular_nest_is_one_kernel_and_copies_no_matrix():
    def factorise(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] -= np.dot(a[i, :j], a[:j, j])
                a[i, j] /= a[j, j]

    text = agrees(factorise, MATRIX)
    assert text.count(" while(") == 2 and "xla_cpu_small_call" in text
    bodies = [part for part in text.split("\n\n") if "dynamic-update-slice(" in part or " while(" in part]
    copies = [line for part in bodies if "region" in part.split()[0] for line in part.splitlines() if " copy(" in line]
    assert bodies and not [line for line in copies if "f64[40,40]" in line]


def test_a_product_for_each_iteration_is_one_product_of_matrices():
    def gram(data):
        out = np.zeros((40, 40))
        for i in range(40):
            out[i:, i] = out[i, i:] = data[:, i] @ data[:, i:]
        return out

    (loop,) = (line for line in agrees(gram, MATRIX[:25]).splitlines() if " while(" in line)
    assert "f64[25,40]" not in loop


def test_large_arguments_and_results_have_memory_of_their_own():
    compiled = ag.jit(lambda a, b: (a * 1, a * 1, 3 * b @ b[0]))
    a, b = np.arange(90_001.0)[1:], np.asfortranarray(RANDOM.normal(size=(300, 300)))
    first, second, product = compiled(a, b)
    first += 1
    compiled(-a, -b)
    assert np.array_equal(second, np.arange(1.0, 90_001)) and np.array_equal(a, second) and first[0] == 2
    np.testing.assert_allclose(product, 3 * b @ b[0])


def test_a_dataclass_is_changed_for_its_caller():
    @dataclasses.dataclass
    class Particle:
        place: np.ndarray
        time: float

    @ag.jit
    def move(particle):
        particle.place += 1
        particle.time += 0.5

    particle = Particle(place := np.zeros(2), 0.0)
    move(particle), move(particle)
    assert particle.place is place and place.tolist() == [2, 2] and particle.time == 1


@pytest.mark.parametrize(
    ("kind", "function", "value"),
    [("divide", np.log, 0.0), ("invalid", np.sqrt, -1.0), ("over", np.exp, 1e3), ("divide", lambda x: 1 / x, 0.0)],
)
def test_errstate_raises_where_numpy_does(kind, function, value):
    def guarded(x):
        try:
            with np.errstate(**{kind: "raise"}):
                return function(x)[0]
        except FloatingPointError:
            return np.float64(-1)

    for x in np.array([2.0, value]), np.array([2.0, 3.0]), np.array([2.0, np.inf]):
        agrees(guarded, x)


def test_a_warning_and_a_log_record_wait_for_their_path(caplog):
    @ag.jit
    def clipped(x):
        if x > 1:
            warnings.warn(f"{x:.1f} is too large", RuntimeWarning)
            logging.getLogger("clipping").warning("clipped")
            return 1.0
        return x

    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        assert clipped(0.5) == 0.5 and not shown and not caplog.messages
        assert clipped(3.0) == 1 and caplog.messages == ["clipped"]
    assert [(each.category, str(each.message)) for each in shown] == [(RuntimeWarning, "3.0 is too large")]


def test_shapes_that_do_not_fit_raise_numpys_error():
    for function in lambda x: x + x[1:], lambda x: np.dot(x, x[1:]), lambda x: x.reshape(7, 7):
        with pytest.raises(ValueError):
            ag.jit(function)(VECTOR)


def test_a_function_with_no_counterpart_is_refused_by_name():
    with pytest.raises(ag.StagingError, match=r"numpy\.trim_zeros"):
        ag.jit(lambda x: np.trim_zeros(x))(VECTOR)


def test_explain_points_to_the_option():
    def shifted(x):
        total = np.zeros(40)
        total += x
        return total

    with ag.explain() as report:
        jax.make_jaxpr(ag.convert(shifted))(VECTOR)
    assert "numpy=True" in str(report)


def test_an_installed_packages_global_is_state_once_its_function_runs(import_text):
    counter = import_text("calls = 0\ndef count():\n    global calls\n    calls += 1\n", "site-packages/counter.py")

    def counted(x):
        counter.calls = 0
        for _ in range(2):
            if x > 0:
                counter.count()
        calls, counter.calls = counter.calls, 0
        return calls

    graph = jax.jit(ag.convert(counted, include=[counter.__name__]))
    assert (graph(1.0), graph(-1.0)) == (2, 0)


def test_a_loop_whose_exit_is_traced_from_its_second_iteration_is_not_unrolled():
    def patient(xs):
        best = np.inf
        for i in range(200):
            if i and xs[i] > best:
                break
            best = xs[i] + jax.grad(lambda x: x * 0)(best * 1.0) + random.Random(0).random()
        return best

    assert len(jax.make_jaxpr(ag.convert(patient))(np.ones(200)).eqns) < 100
