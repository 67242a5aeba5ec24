"""Converted Pallas kernels: interpreted against NumPy, and lowered for each accelerator."""

import warnings

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu, tpu, triton

import autograph_lite as ag

pytestmark = pytest.mark.long  # Pallas's compilers take seconds to import.
DATA = np.float32([6, 1, 40, -3])
SCALARS = pl.BlockSpec(memory_space=tpu.SMEM)


def interpreted(kernel, data=DATA):
    return pl.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(data.shape, data.dtype), interpret=True)(data)


def lower(kernel, platform, data=DATA):
    options = {"compiler_params": triton.CompilerParams()} if platform == "cuda" else {}
    if platform == "tpu" and data.ndim == 1:
        options = {"in_specs": [SCALARS], "out_specs": SCALARS}
    call = pl.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(data.shape, data.dtype), **options)
    return jax.jit(call).trace(data).lower(lowering_platforms=(platform,))


def writes_twice(x, out):
    for i in range(4):
        out[i] = x[i] * 2
    out[1] += x[1]


def branches(x, out):
    for i in range(4):
        if x[i] > 10:
            out[i] = 10.0
        elif x[i] < 0 or not x[0] > x[i]:
            out[i] = -x[i]
        else:
            out[i] = max(x[i], 2.0) if 0 < x[3] < 5 else abs(x[3])


def halve(x):
    while x > 1:
        x = x / 2
    return x


def loops(x, out):
    for i in range(4):
        out[i] = halve(x[i])
    for i in range(int(x[0])):
        if i == 1:
            continue
        out[i % 4] += 1


def exits(x, out):
    total, count = 0.0, 0
    for i in range(100):
        total += x[i % 4]
        if total > 100:
            break
        count += 1
    out[0], out[1], out[2], out[3] = total, float(count), float(i), 0.0
    while out[3] < x[0]:
        out[3] += 4


def long_plain_loop(x, out):
    out[...] = x[...]
    weights = [1 / (1 + i) for i in range(40)]
    for i in range(40):
        out[...] += weights[i] * x[...]


def rows_of_a_value(x, out):
    total, block = 0.0, x[...]
    for row in block:
        total = total + row
    out[...] = block + total


@pytest.mark.filterwarnings("ignore:.*cannot call Python")
@pytest.mark.parametrize("kernel", [writes_twice, branches, loops, exits])
def test_a_kernel_is_right_and_lowers(kernel):
    kernel(DATA, expected := np.zeros_like(DATA))
    np.testing.assert_allclose(interpreted(ag.convert(kernel)), expected, rtol=1e-6)
    for platform in "tpu", "cuda":
        lower(ag.convert(kernel), platform)


@pytest.mark.parametrize("kernel", [long_plain_loop, rows_of_a_value])
def test_a_loop_that_pallas_took_unrolled_stays_so(kernel):
    data = np.arange(64 * 128, dtype=np.float32).reshape(64, 128)
    for each in kernel, ag.convert(kernel):
        lower(each, "tpu", data)
    np.testing.assert_allclose(interpreted(ag.convert(kernel), data), interpreted(kernel, data), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*cannot call Python", "ignore::DeprecationWarning")
def test_a_kernel_lowers_through_mosaic_gpu():
    shape, options = jax.ShapeDtypeStruct((128,), "float32"), mosaic_gpu.CompilerParams()
    call = pl.pallas_call(ag.convert(loops), shape, compiler_params=options)
    assert "mosaic_gpu" in jax.jit(call).trace(shape).lower(lowering_platforms=("cuda",)).as_text()


def test_a_gradient_inside_a_kernel_lowers():
    def kernel(x, out):
        for i in range(4):
            out[i] = jax.grad(lambda v: max(v * v, 2 - v / 2))(x[i])

    assert interpreted(ag.convert(kernel)).tolist() == [12, -0.5, 80, -6]
    for platform in "tpu", "cuda":
        lower(ag.convert(kernel), platform)


def test_a_kernel_that_is_launched_in_a_branch_with_a_converted_index_map():
    def kernel(x, out):
        if pl.program_id(0) == 0:
            out[...] = x[...]
        else:
            out[...] = -x[...]

    def launch(x):
        assert x[0] > 0
        if x[1] > 0:
            swapped, straight = pl.BlockSpec((2,), lambda i: 0 if i else 1), pl.BlockSpec((2,), lambda i: i)
            shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
            call = pl.pallas_call(staged, shape, grid=(2,), in_specs=[swapped], out_specs=straight, interpret=True)
            x = call(x)
        return x

    staged = ag.convert(kernel)
    assert jax.jit(ag.convert(launch))(DATA).tolist() == [40, -3, -6, -1]


def asserts(x, out):
    assert x[0] > 0, f"{x[0]} is not positive"
    out[0] = halve(x[0])


def test_a_check_fails_an_interpreted_kernel_and_is_refused_in_a_compiled_one():
    assert interpreted(ag.convert(asserts))[0] == 0.75
    with pytest.raises(Exception, match=r"-6\.0 is not positive"):
        interpreted(ag.convert(asserts), -DATA).block_until_ready()
    for platform in "tpu", "cuda":
        with pytest.raises(Exception, match=r"test_pallas\.py:\d+: This kernel has a check.*checks=False"):
            lower(ag.convert(asserts), platform)
        lower(ag.convert(asserts, checks=False), platform)


def test_a_compiled_kernel_leaves_out_prints_and_guards_with_a_warning(capsys):
    def kernel(x, out):
        power = 1
        while power < x[2]:
            power *= 3
        print(power)
        out[0] = float(power)

    with warnings.catch_warnings(action="error"):
        assert interpreted(ag.convert(kernel))[0] == 81
    assert capsys.readouterr().out == "81\n"
    for platform in "tpu", "cuda":
        with pytest.warns(UserWarning, match="cannot call Python"):
            lower(ag.convert(kernel), platform)
