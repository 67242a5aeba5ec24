"""Checks on four devices, which `test_failing_cleanly.py` runs in a process of its own. NumPy is the oracle."""

import contextlib
import faulthandler
import io
import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import autograph_lite as ag

AUTO, EXPLICIT = jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit
GOOD, ONE_BAD, ALL_BAD = np.array([[1, 2, 3, 4], [1, 2, -3, 4], [-3, -3, -3, -3]], np.float32)
SPLIT = jax.P("d")


def before_a_loop(x, largest):
    assert x.min() > 0, f"{x.min()} is not positive"
    while largest(x) > 1:
        x = x / 2
    return x


def in_a_loop(x, largest):
    while largest(abs(x)) > 1:
        if x.min() < 0:
            raise ValueError(f"{x.min()} is not positive")
        x = x / 2
    return x


def around_a_loop_with_an_exit(x, largest):
    assert x.min() > 0, f"{x.min()} is not positive"
    steps = 0
    while True:
        x, steps = x / 2, steps + 1
        while largest(x) > 3:
            x = x / 2
        if largest(x) < 1:
            break
    assert steps == 3, "cut short"
    return x


def positive(x):
    assert x.min() > 0, f"{x.min()} is not positive"
    return x


def beside_collectives(x, largest):
    return largest(x * x) + positive(x) / largest(x + 1)


def agrees(graph, place, expected, bad=(ONE_BAD,)):
    for data in bad:
        for _ in range(3):  # The devices race.
            faulthandler.dump_traceback_later(60, exit=True)
            with pytest.raises(Exception, match=r"-3\.0 is not positive"):
                graph(place(data)).block_until_ready()
    np.testing.assert_allclose(graph(place(GOOD)), expected, rtol=1e-6)


def on(mesh):
    return lambda data: jax.device_put(data, jax.NamedSharding(mesh, SPLIT))


def mapped(function, mesh, **options):
    return jax.jit(jax.shard_map(function, mesh=mesh, in_specs=SPLIT, out_specs=SPLIT, **options))


def over_devices(x):
    return lax.pmax(x.max(), "d")


def main():
    logging.disable()  # JAX logs the error of each callback.
    mesh, explicit = (jax.make_mesh((4,), ("d",), axis_types=(kind,)) for kind in (AUTO, EXPLICIT))
    for program in before_a_loop, in_a_loop, around_a_loop_with_an_exit, beside_collectives:
        staged, expected = ag.convert(program), program(GOOD, np.max)
        agrees(jax.jit(lambda x: staged(x, jnp.max)), on(mesh), expected)
        agrees(mapped(lambda x: staged(x, over_devices), mesh), on(mesh), expected, (ONE_BAD, ALL_BAD))

    shrink, checked = ag.convert(before_a_loop), ag.convert(positive)
    agrees(mapped(lambda x: shrink(x, over_devices), mesh, check_vma=False), on(mesh), GOOD / 4)
    unchecked = ag.convert(before_a_loop, checks=False)
    agrees(mapped(lambda x: unchecked(x, over_devices), mesh), on(mesh), GOOD / 4, ())
    # The collectives of code that is not converted, inside the `shard_map` and after it.
    in_a_scan = mapped(lambda x: lax.scan(lambda x, _: (x * over_devices(checked(x)), None), x, length=2)[0], mesh)
    agrees(in_a_scan, on(mesh), GOOD * 64)
    agrees(jax.jit(lambda x: mapped(jax.jit(checked), mesh)(x).sum()), on(mesh), 10)
    agrees(jax.jit(jax.grad(lambda x: mapped(checked, mesh)(x).sum())), on(mesh), np.ones(4))
    # A check that only some devices come to must not wait for the others.
    some = mapped(lambda x: lax.cond(x[0] > 2, jax.jit(checked), lambda x: -x, x), mesh)
    agrees(some, on(mesh), [-1, -2, 3, 4], ())

    square = jax.make_mesh((2, 2), ("d", "e"), axis_types=(AUTO, AUTO))
    for axes in {"d"}, {"d", "e"}:
        agrees(mapped(lambda x: shrink(x, over_devices), square, axis_names=axes), on(square), GOOD / 4)
    with jax.set_mesh(explicit):
        agrees(jax.jit(lambda x: shrink(x, jnp.max)), on(explicit), GOOD / 4)
        agrees(jax.jit(lambda x: jax.vmap(checked)(x).sum()), on(explicit), 10)
        agrees(jax.jit(jax.vmap(lambda x: shrink(x, jnp.max))), on(explicit), [1, 1, 0.75, 1])
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            jax.jit(jax.vmap(ag.convert(lambda x: x > 3 and print(x) is None)))(on(explicit)(GOOD))
            jax.effects_barrier()
        assert printed.getvalue() == "4.0\n"


if __name__ == "__main__":
    main()
