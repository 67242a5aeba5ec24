"""Comparing a staged function with the same function on NumPy."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from run_programs import as_array

import autograph_lite as ag


def staged(function, **options):
    converted = ag.convert(function, **options)
    return lambda *arguments: converted(jnp, *arguments)


def arrays(arguments):
    return [as_array(value)[()] for value in (arguments if isinstance(arguments, tuple) else (arguments,))]


def assert_close(got, expected):
    got, expected = jax.tree.leaves(got), jax.tree.leaves(expected)
    assert len(got) == len(expected)
    for a, b in zip(got, expected):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), rtol=2e-4, atol=1e-5)


def agrees(*inputs, eager=False):
    """Turn `f(xp, *arrays)` into a test that one graph, alone and batched, gives NumPy's result on each input."""

    def decorate(function):
        def test():
            expected = [function(np, *arrays(each)) for each in inputs]
            graph = jax.jit(staged(function))
            for each, wanted in zip(inputs, expected):
                assert_close(graph(*arrays(each)), wanted)
                if eager:
                    assert_close(staged(function)(*map(jnp.asarray, arrays(each))), wanted)
            batch = jax.vmap(staged(function))(*map(np.stack, zip(*map(arrays, inputs))))
            for lane, wanted in enumerate(expected):
                assert_close(jax.tree.map(lambda lanes: lanes[lane], batch), wanted)

        return test

    return decorate


def refused(example, text):
    """Turn `f(xp, *arrays)` into a test that tracing it is refused, at the line marked `# here`, with this text."""

    def decorate(function):
        def test():
            with pytest.raises(ag.StagingError, match=re.escape(text)) as caught:
                jax.make_jaxpr(staged(function))(*arrays(example))
            filename, line = re.match(r"(.*?):(\d+): ", str(caught.value)).groups()
            with open(filename, encoding="utf-8") as source:
                assert source.readlines()[int(line) - 1].rstrip().endswith("# here"), caught.value

        return test

    return decorate


def primitives(jaxpr):
    """The names of all the operations in a graph, nested ones included."""
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    names = [equation.primitive.name for equation in jaxpr.eqns]
    return names + [name for inner in jax.extend.core.subjaxprs(jaxpr) for name in primitives(inner)]
