"""TensorFlow promotes nothing, but a Python number takes any dtype. It must still do so once it is traced."""

import math
import operator

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_oracle import agrees, graph_of

import autograph_lite as ag


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, np.int64])
def test_zero_becomes_whatever_is_added_to_it(dtype):
    def total_of(x, n):
        total = 0
        for i in range(n):
            total += x * i
        return total

    agrees(total_of, (dtype(3), 4), (dtype(5), 1))


def test_python_floats_keep_all_their_digits():
    def scaled(x, n):
        rate = 0.1 if x > 0 else 0.7
        for i in range(n):
            x = x * rate + (i * 0.3) * math.sqrt(abs(x)) + tf.cast(i, x.dtype)
        return x

    agrees(scaled, (np.float64(1.1), 3), (np.float64(-2.3), 2))


BINARY = "add sub mul truediv floordiv mod pow lt le gt ge eq ne".split()


@pytest.mark.parametrize("other", [lambda: tf.identity(2.5), lambda: 2.5, lambda: 3, lambda: True])
def test_operators_on_a_traced_python_integer(other):
    def table(flag):
        k, value = 5 if flag else 2, other()
        return [(getattr(operator, name)(k, value), getattr(operator, name)(value, k)) for name in BINARY]

    agrees(table, (True,), (False,))


def test_bits_and_signs():
    def bits(flag):
        k = -6 if flag else 13
        return k << 2, k >> 1, 1 << abs(k), k & 7, k | 1, k ^ 5, ~k, -k, +k, k**-1, k // 4, k % 4

    agrees(bits, (True,), (False,))


def test_a_python_bool_counts_as_a_number():
    def weighted(x):
        found = False
        if x > 0:
            found = True
        return x * found, found * x, found + found, x + (not found), 2.5 * found

    agrees(weighted, (3.0,), (-3.0,))


def test_constants_and_variables_meet_a_loop_index():
    constant, variable = tf.constant(1.5), tf.Variable(2.5)

    def mixed(n):
        total = 0
        for i in range(n):
            if constant < i and variable > i:
                total += constant * i + variable * i - i / variable
        return total

    agrees(mixed, (5,), (3,))


def test_library_functions_meet_a_loop_index():
    def mixed(x, n):
        best = 0
        for i in range(n):
            best = tf.maximum(best, x * i) + tf.where(x > 1, i, x) + tf.stack([i, x])[0] + tf.reduce_sum([x, i])
            best += tf.constant(i, tf.float32) + tf.clip_by_value(x, 0, i) + tf.reduce_sum(tf.ones([i]))
        return best

    agrees(mixed, (1.5, 3), (0.5, 2))


def test_numpy_values_take_the_dtype_of_a_tensor():
    table = np.array([0.5, 1.5, 2.5])

    def weighted(x, n):
        sums = np.zeros(2)
        for i in range(n):
            sums = x * table[i] + [1.0, 2.0][i % 2] + sums
        return sums

    agrees(weighted, ([1.0, 2.0], 3), ([3.0, 4.0], 1))


def test_large_integers_are_not_cut_to_32_bits():
    def large(k, n):
        state = 1
        for _ in range(n):
            state = state * 48271 % 2147483647
        return state, k + int(k), 2**40 if n > 1 else 0

    agrees(large, (np.int64(2**35), 5), (np.int64(7), 0))


OF_ONE = (
    "acos asin atan asinh atanh cbrt ceil cos degrees erf exp2 fabs floor frexp gamma isnan log2 modf trunc".split()
)


def test_math_functions():
    def table(x, k):
        small, ones = float(x) / 100, [math.gcd(k, 18), math.lcm(k, 18), math.isqrt(k), math.comb(k, 3)]
        ones += [math.factorial(k), math.perm(k, 2), round(float(x)), math.frexp(x), math.gamma(x / 10), math.log10(k)]
        twos = [function(x, -3.0) for function in (math.atan2, math.copysign, math.fmod, math.hypot, math.remainder)]
        return [getattr(math, name)(small) for name in OF_ONE if name != "log2"], ones, twos, math.ldexp(x, int(k))

    agrees(table, (32.0, 12), (-17.5, 7))


def test_builtins_over_a_vector():
    def summary(v):
        return sum(v), min(v), max(v), any(v), all(v > 0), len(v), 2.0 in v, sum(x for x in v if x > 1)

    agrees(summary, ([3.0, 2.0, 5.0],), ([0.0, -1.0, 4.0],))


def test_a_list_is_multiplied_by_a_traced_count():
    def repeated(flag):
        return sum([1, 2] * (2 if flag else 3))

    agrees(repeated, (True,), (False,))


def test_tensors_of_two_dtypes_still_do_not_mix():
    def mixed(x, n):
        return x * n if n > 0 else x

    with pytest.raises(TypeError, match="int32"):
        graph_of(mixed, (1.0, 2))


def test_shifts_of_a_python_integer_that_has_met_a_tensor():
    def f(n, values):
        total = 1
        for value in values:
            total += value
        halved = 64 if n > 2 else n
        halved >>= 1
        return total >> 1, total << n, 1 << n, 256 >> total, halved, (n > 1 and True) << 2, int(n) >> 1

    graph = graph_of(f, (0, [1, 2]))
    for n in 1, 3:
        assert list(graph(tf.constant(n), tf.constant([1, 2]))) == list(f(n, [1, 2]))


def test_an_integer_that_outgrows_the_tensor_that_it_becomes():
    def factorial(n):
        product = 1
        for factor in range(2, n + 1):
            product *= factor
        return product

    def graph(function, **options):
        return tf.function(ag.convert(function, **options), autograph=False)

    assert graph(factorial)(tf.constant(12)) == math.factorial(12)
    assert graph(lambda n: factorial(n) % 1000003)(tf.constant(20)) == math.factorial(20) % 1000003
    for function in factorial, lambda n: n + factorial(n):
        with pytest.raises(tf.errors.InvalidArgumentError, match="OverflowError"):
            graph(function)(tf.constant(13))
    unchecked = graph(factorial, checks=False).get_concrete_function(tf.constant(1))
    assert "Assert" not in str(unchecked.graph.as_graph_def())
