"""JAX's primitives and transformations."""

import functools

import jax
import jax.numpy as jnp
import pytest
from staging_oracle import agrees, assert_close, primitives, refused, staged

import autograph_lite as ag


def relu(x):
    if x > 0:
        return x
    return 0.0 * x


def test_real_control_flow_is_emitted():
    def f(xp, x, values):
        while x < 9:
            x = relu(x) + 1
        for value in values:
            x = x * value + 1
        return xp.linalg.det(values.reshape(10, 10)) if x > 0 else x

    assert {"cond", "while", "scan"} <= set(primitives(jax.make_jaxpr(staged(f))(1.0, jnp.ones(100))))


class Layer:
    def __call__(self, x):
        return relu(x)

    def apply(self, x):
        return relu(x)


@pytest.mark.parametrize("outer", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_functions_handed_to_a_transformation_are_converted(outer):
    @ag.convert
    def f(x):
        xs = jnp.stack([x, -x])
        mapped = [jax.vmap(g)(xs)[0] for g in (relu, Layer(), Layer().apply, functools.partial(relu))]
        scanned = jax.lax.scan(lambda total, v: (total + relu(v), None), 0.0, xs)[0]
        return jax.jit(relu)(x), jax.jit(jax.grad(relu))(x) * x, jax.checkpoint(relu)(x), scanned, *mapped

    assert_close(outer(f)(2.0), [2.0] * 8)


def test_handed_function_is_traced_once():
    traces = []

    def g(x):
        traces.append(x)
        return relu(x)

    @ag.convert
    def f():
        return [jax.jit(g)(1.0) for _ in range(3)]

    assert f() == [1, 1, 1] and len(traces) == 1


def test_function_that_a_library_hides_is_named():
    nn = pytest.importorskip("flax.linen")

    class Model(nn.Module):
        def __call__(self, x):
            return x if x > 0 else -x

    class Decorated(nn.Module):
        @ag.convert
        def __call__(self, x):
            return x if x > 0 else -x

    hidden = jax.jit(Model().apply)
    with pytest.raises(ag.StagingError, match=r"Decorate `.*Model.__call__` with @autograph_lite.convert"):
        jax.jit(ag.convert(lambda x: hidden({}, x)))(1.0)
    assert jax.jit(ag.convert(lambda x: Model().apply({}, x)))(-1.0) == 1
    assert jax.jit(ag.convert(lambda x: Decorated().apply({}, x)))(-1.0) == 1


def test_random_keys_are_carried():
    def f(xp, key):
        draws = 0
        while True:
            key, subkey = jax.random.split(key)
            draws += 1
            if (x := jax.random.normal(subkey)) > 1:
                return x, draws, jax.random.key_data(key)

    assert_close(jax.jit(staged(f))(jax.random.key(0)), f(jnp, jax.random.key(0)))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.int8, jnp.uint32])
def test_python_numbers_take_the_dtype_that_they_meet(dtype):
    def f(xp, x, n):
        total, scale = 0, 2 if n > 1 else 3
        for i in range(n):
            total += x * scale + i
        return total

    result = jax.jit(staged(f))(jnp.ones((), dtype), 2)
    assert result == 5 and result.dtype == dtype


def test_64_bits():
    with jax.enable_x64():
        result = jax.jit(staged(lambda xp, n: sum(k * 2**40 for k in range(n)) + (0.1 if n else 0)))(3)
        assert result.dtype == jnp.float64 and result == 3 * 2**40 + 0.1


def test_symbolic_length():
    def f(xp, values):
        total = 0
        for value in values:
            total += relu(value)
        return total

    exported = jax.export.export(jax.jit(staged(f)))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32))
    assert exported.call(jnp.array([1.0, -2.0, 3.0])) == 4


SHARDED = """
import jax, jax.numpy as jnp, numpy as np
import autograph_lite as ag

def body(xs):
    assert xs[0] < 1000, f"{xs[0]} is too large"
    total, steps, kept, flags = 0, 0, [], jnp.zeros(2)
    for x in xs:
        total += x if x % 3 > 0 else 1
        kept.append(total)
    for _ in range(100):
        if total < 50:
            break
        total, steps = total / 2, steps + 1
    n = int(total)
    while n > 3:
        n, steps = n // 2, steps + 1
        flags[n % 2] = 1
    return jnp.stack([total + jnp.stack(kept)[3], steps + flags[0]])

assert jax.device_count() == 4
data, converted = jnp.arange(80.0), ag.convert(body)
expected = jnp.concatenate([converted(part) for part in data.reshape(4, 20)])
slope = jnp.concatenate([jax.grad(lambda xs: converted(xs)[0])(part) for part in data.reshape(4, 20)])
for kind in jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit:
    with jax.set_mesh(jax.make_mesh((4,), ("d",), axis_types=(kind,))):
        mapped = jax.jit(jax.shard_map(converted, in_specs=jax.P("d"), out_specs=jax.P("d")))
        split = jax.device_put(data, jax.P("d"))
        np.testing.assert_allclose(mapped(split), expected, rtol=1e-6)
        np.testing.assert_allclose(jax.jit(jax.grad(lambda x: (mapped(x).reshape(4, 2)[:, 0]).sum()))(split), slope)

        @ag.convert
        def shrink(x):
            y = 0
            while jnp.max(x) > 1:
                x = x / 2 if jnp.sum(x) > 100 else x / 3
                y = y + x
            return y

        np.testing.assert_allclose(jax.jit(shrink)(split), shrink(np.arange(80.0)), rtol=1e-5)
"""


def test_four_devices(run_python, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=4")
    (tmp_path / "sharded.py").write_text(SHARDED)
    run_python("sharded.py")


@refused(2.0, "`state['layers'][1].y` is int32[2, 2] or float32[3]")
def test_error_names_the_path_and_both_types(xp, x):
    import types

    if x > 0:
        state = {"layers": [0, types.SimpleNamespace(y=xp.zeros((2, 2), int))]}
    else:
        state = {"layers": [0, types.SimpleNamespace(y=xp.zeros(3))]}
    return state  # here


@refused([1.0, 2.0], "The condition is bool[2]")
def test_condition_with_many_elements(xp, x):
    if x > 0:  # here
        return x


@agrees(2.0, -3.0)
def test_variable_that_nothing_reads_may_differ(xp, x):
    if x > 0:
        scratch = "text"
        x = x + len(scratch)
    else:
        scratch = xp.ones(3)
        x = x + xp.sum(scratch)
    return x


def test_no_tracer_is_left_behind():
    def f(xp, x):
        out = xp.zeros(3)
        for i in range(int(x)):
            assert i < 9, f"{i}"
            out[i] = relu(x)
        return out

    with jax.checking_leaks():
        assert_close(jax.jit(staged(f))(2.0), jnp.array([2.0, 2.0, 0.0]))


def test_a_converted_model_is_still_a_pytree():
    eqx = pytest.importorskip("equinox")

    class Gain(eqx.Module):
        weight: jax.Array

        def __call__(self, x):
            return self.weight * x if x > 0 else x

    model = ag.convert(Gain(jnp.float32(2)))
    assert jax.jit(jax.grad(lambda model, x: model(x)))(model, 3.0).weight == 3
    assert jax.tree.structure(model) == jax.tree.structure(ag.convert(Gain(jnp.float32(5))))


def test_a_class_whose_method_is_under_jit_is_refused():
    class Solver:
        @jax.jit
        def step(self, x):
            return x

    with pytest.raises(ag.ConversionError, match="Swap the two"):
        ag.convert(Solver)


def test_callees_that_cloudpickle_sent_by_value_stage(run_python, tmp_path):
    pytest.importorskip("cloudpickle")
    (tmp_path / "job.py").write_text(
        "import cloudpickle, jax, autograph_lite as ag\n"
        "def size(x): return x if x > 0 else -x\n"
        "print(jax.jit(cloudpickle.loads(cloudpickle.dumps(ag.convert(lambda x: size(x)))))(-2))\n"
    )
    assert run_python("job.py").stdout == "2\n"
