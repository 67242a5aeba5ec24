"""Comparing results and state with those of the unconverted program, op by op."""

import jax
import numpy as np


def assert_same(got, expected, tolerance=1e-4):
    def by_path(tree):
        return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}

    got, expected = by_path(got), by_path(expected)
    assert got.keys() == expected.keys()
    for path, wanted in expected.items():
        a, b = (np.asarray(jax.random.key_data(v) if is_key(v) else v) for v in (got[path], wanted))
        assert a.shape == b.shape, path
        if b.dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance / 10, err_msg=path)
        else:
            np.testing.assert_array_equal(a, b, err_msg=path)


def is_key(value):
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def loops(jaxpr):
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    own = sum(equation.primitive.name in ("scan", "while") for equation in jaxpr.eqns)
    return own + sum(map(loops, jax.extend.core.subjaxprs(jaxpr)))
