"""A handler that Python would run is never skipped in silence, and an error of tracing reaches none."""

import contextlib
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import agrees, refused, staged

import autograph_lite as ag

CAUGHT = "would catch it"
KINDS = [KeyError, ValueError]


def positive(x):
    if x <= 0:
        raise ValueError("not positive")  # here
    return x


@agrees(1.0, -1.0)
def test_computed_exception_types(xp, x):
    try:
        return positive(x)
    except tuple(KINDS):
        return -1.0


@agrees(1.0, 2.0)
def test_computed_types_that_do_not_match(xp, x):
    try:
        return positive(x)
    except KINDS[0]:
        return -1.0


@refused(1.0, CAUGHT)
def test_types_that_bind_a_name(xp, x):
    try:
        return positive(x)
    except (kind := ValueError):
        return len(kind.__name__)


@refused(1.0, CAUGHT)
def test_handler_of_a_function_that_reads_its_frame(xp, x):
    try:
        return positive(x)
    except ValueError:
        return len(locals())


def test_handler_that_prints_and_raises_again(capsys):
    def f(x):
        try:
            return positive(x)
        except ValueError:
            print("failed")
            raise

    graph = jax.jit(ag.convert(f))
    assert graph(1.0) == positive(1.0) and capsys.readouterr().out == ""
    with pytest.raises(Exception, match="ValueError"):
        jax.block_until_ready(graph(-1.0))
    assert capsys.readouterr().out == "failed\n"


@contextlib.contextmanager
def ignoring(kind):
    try:
        yield
    except kind:
        pass


class Quiet:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        return kind is ValueError


class Loud(Quiet):
    def __exit__(self, *error):
        self.closed = True


@refused(1.0, CAUGHT)
def test_handler_inside_a_generator_manager(xp, x):
    with ignoring(ValueError):
        return positive(x)


@refused(1.0, CAUGHT)
def test_manager_that_may_return_true(xp, x):
    with Quiet():
        return positive(x)


@agrees(1.0, 2.0)
def test_managers_that_let_it_through(xp, x):
    with ignoring(KeyError), Loud():
        return positive(x)


@pytest.mark.parametrize(
    ("operation", "kind", "bad"),
    [
        (lambda x: math.sqrt(x), ValueError, -1),
        (lambda x: math.log(x), ValueError, 0),
        (lambda x: math.exp(x), OverflowError, 800),
        (lambda x: int(x), ValueError, math.nan),
        (lambda x: math.floor(x), OverflowError, math.inf),
        (lambda x: 1 / float(x), ZeroDivisionError, 0),
        (lambda x: 1 % float(x), ArithmeticError, 0),
        (lambda x: np.arange(3.0)[x.astype(int)], LookupError, 3),
    ],
)
def test_operation_for_which_python_raises(operation, kind, bad):
    def f(x, kind):
        try:
            return operation(x)
        except kind:
            return -1.0

    graph = jax.jit(ag.convert(f), static_argnums=1)
    for x, caught in (2, kind), (bad, kind), (2, OSError):
        assert graph(np.float32(x), caught) == pytest.approx(f(np.float32(x), caught))


@refused(2.0, CAUGHT)
def test_operation_whose_failure_a_graph_cannot_tell(xp, x):
    try:
        return float(x) ** -1  # here
    except ZeroDivisionError:
        return -1.0


@agrees((np.arange(20.0),))
def test_a_loop_is_unrolled_so_that_the_handler_runs(xp, xs):
    total = 0.0
    for i, x in enumerate(xs):
        try:
            total += x * (1 / (i - 3))
        except ZeroDivisionError:
            total += 100
    return total


def test_a_fault_in_one_arm_does_not_run_the_handler_on_both():
    def f(x):
        try:
            return len(None) if x > 0 else x
        except TypeError:
            return 0.0

    graph = jax.jit(ag.convert(f))
    assert [graph(x) for x in (1.0, -2.0)] == [f(1.0), f(-2.0)]


@pytest.mark.parametrize("checks", [True, False])
def test_a_librarys_error_of_tracing_is_no_check(checks):
    nnx = pytest.importorskip("flax.nnx")

    def train(model, x):
        while x < 10:
            try:
                x = x + nnx.grad(lambda model: model(jnp.ones(1)).sum())(model).kernel[0, 0]
            except ValueError:
                x = x + 100
        return x

    model = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
    with pytest.raises(ag.StagingError, match="different trace level"):
        jax.jit(lambda x: ag.convert(train, checks=checks)(model, x))(1.0)


def test_a_frameworks_error_in_an_arm_is_raised_while_tracing():
    def f(x):
        return jnp.stack([jnp.ones(2), jnp.ones(3)]).sum() if x > 0 else x

    with pytest.raises(ValueError, match="same shape"):
        jax.make_jaxpr(ag.convert(f, checks=False))(1.0)


def closing(xp, x):
    try:
        y = positive(x) * 2
    finally:
        print("closing", x)
    print("after", x)
    return y


def closing_in_a_loop(xp, x):
    while x < 2:
        x = x + closing(xp, x)
    return x


@pytest.mark.parametrize("program", [closing, closing_in_a_loop])
def test_a_finally_block_prints_although_its_check_fails(program, capsys):
    graph = jax.jit(staged(program))
    jax.block_until_ready(graph(1.0))
    jax.effects_barrier()
    assert capsys.readouterr().out == "closing 1.0\nafter 1.0\n"
    with pytest.raises(jax.errors.JaxRuntimeError, match="not positive"):
        jax.block_until_ready(graph(-1.0))
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.effects_barrier()
    assert capsys.readouterr().out == "closing -1.0\n"


@refused(1.0, "is changed after a line that may raise")
def test_a_finally_block_that_would_print_a_later_state(xp, x):
    stage = 0
    try:
        assert x > 0
        stage = 1
    finally:
        print(stage, x)  # here


@refused(1.0, CAUGHT)
def test_suppress_inside_an_exit_stack(xp, x):
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(ValueError))
        return positive(x)


@refused(1.0, "needs the value of a traced array")
def test_numpys_own_error_for_a_traced_value(xp, x):
    try:
        return np.fromiter([x], float).sum()  # here
    except ValueError:
        return -1.0
