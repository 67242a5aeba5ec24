"""Linen modules that run op by op. Under `jit` each must give the same results, variables and random numbers."""

import hashlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from library_oracle import assert_same, loops

import autograph_lite as ag
from autograph_lite.frameworks.jax.libraries.linen_keys import digest_start

nn = pytest.importorskip("flax.linen")

X = jnp.array(np.random.default_rng(0).uniform(1, 2, size=(4, 3)), jnp.float32)
KEY = jax.random.key(0)
RNGS = {"dropout": jax.random.key(1), "noise": jax.random.key(2)}


def agrees(*inputs, initialises=False):
    """Turn a module's class into a test. The first input must reach every layer."""

    def decorate(kind):
        def test():
            def apply(variables, *arguments):
                return kind().apply(variables, *arguments, rngs=RNGS, mutable=["batch_stats", "state"])

            def init(*arguments):
                return kind().init({"params": KEY, **RNGS}, *arguments)

            variables, graph, first = init(*inputs[0]), jax.jit(ag.convert(apply)), jax.jit(ag.convert(init))
            for each in inputs:
                assert_same(graph(variables, *each), apply(variables, *each))
                if initialises:
                    assert_same(first(*each), init(*each))

        return test

    return decorate


def refused(text, *arguments, at_init=False):
    def decorate(kind):
        def test():
            def run(*arguments):
                if at_init:
                    return kind().init(KEY, *arguments)
                return kind().apply(variables, *arguments, rngs=RNGS, mutable=["intermediates", "state"])

            variables = kind().init(KEY, *arguments)
            with pytest.raises(ag.StagingError, match=text):
                jax.make_jaxpr(ag.convert(run))(*arguments)

        return test

    return decorate


@agrees((X,), (-X,))
class test_a_layer_in_one_arm(nn.Module):
    @nn.compact
    def __call__(self, x):
        if x.sum() > 0:
            x = nn.BatchNorm(use_running_average=False)(nn.Dense(3)(x))
        return nn.Dense(2, name="out")(x)


@agrees((X,), (-X,), initialises=True)
class test_both_arms_make_the_same_layer(nn.Module):
    @nn.compact
    def __call__(self, x):
        if x.sum() > 0:
            x = nn.Dense(3)(x) * self.param("scale", nn.initializers.normal(), ())
        else:
            x = nn.Dense(3)(2 * x) + self.param("scale", nn.initializers.normal(), ())
        return nn.Dense(2)(x)


def project(x):
    return nn.Dense(3)(x)


@agrees((X,), (-X,), initialises=True)
class test_a_helper_makes_the_layer(nn.Module):
    @nn.compact
    def __call__(self, x):
        return project(self.either(x))

    def either(self, x):
        return project(x) if x.sum() > 0 else -project(x)


@agrees((X, 99), (X, 0), (X, 2))
class test_an_early_exit_from_layers(nn.Module):
    @nn.compact
    def __call__(self, x, last):
        for depth in range(4):
            x = nn.Dense(3)(x)
            if depth == last:
                break
        return x


@agrees((X, 99), (X, 2))
class test_an_early_exit_from_many_layers(nn.Module):
    @nn.compact
    def __call__(self, x, last):
        for depth in range(18):
            x = nn.LayerNorm()(x) + 1
            if depth == last:
                break
        return x


class Block(nn.Module):
    def setup(self):
        self.dense, self.norm = nn.Dense(3), nn.BatchNorm(use_running_average=False)
        self.offset = jnp.sin(jnp.arange(3.0))

    def __call__(self, x):
        return self.norm(self.dense(x)) + self.offset


@agrees((X, 3), (X, 0), (X, 1))
class test_a_layer_is_first_used_in_a_loop(nn.Module):
    def setup(self):
        self.block = Block()

    def __call__(self, x, n):
        for _ in range(n):
            x = self.block(x)
        return self.block(x)


@agrees((X,), (-X,))
class test_a_variable_in_a_branch_and_a_loop(nn.Module):
    @nn.compact
    def __call__(self, x):
        calls = self.variable("state", "calls", jnp.zeros, ())
        if x.sum() > 0:
            calls.value += 1
        while calls.value < x.sum():
            calls.value = 2 * calls.value + 1
        return calls.value


@agrees((X,), (-X,))
class test_dropout_in_a_branch_and_after_it(nn.Module):
    def setup(self):
        self.drop = nn.Dropout(0.5, deterministic=False)

    def __call__(self, x):
        if x.sum() > 0:
            x = self.drop(x)
        return self.drop(x)


@agrees((0,), (3,), (300,))
class test_keys_are_drawn_in_a_loop(nn.Module):
    def __call__(self, n):
        key = KEY
        for _ in range(n):
            key = self.make_rng("noise")
        return key, self.make_rng("noise")


class Noisy(nn.Module):
    def setup(self):
        self.key = self.draw()

    def draw(self):
        return self.make_rng("noise")

    def __call__(self):
        return jax.random.uniform(self.key)


@refused("`Noisy.setup` draws a random key", 1.0)
class test_a_key_that_a_conditional_setup_draws_is_refused(nn.Module):
    def setup(self):
        self.noisy = Noisy()

    def __call__(self, x):
        if x > 0:
            x = x + self.noisy()
        return x + self.noisy()


@agrees((1.0,), (-1.0,), initialises=True)
class test_a_key_that_setup_draws_in_a_long_loop(nn.Module):
    def setup(self):
        self.noisy = Noisy()

    def __call__(self, x):
        for _ in range(20):
            x = x + self.noisy()
            if x > 3:
                break
        return x + self.noisy()


class Tally(nn.Module):
    def setup(self):
        self.calls = self.variable("state", "calls", jnp.zeros, ())
        self.first = self.calls.value

    def __call__(self):
        self.calls.value += 1
        return self.first


@refused("`Tally.setup` uses a mutable variable", 1.0)
class test_a_variable_that_a_conditional_setup_reads_is_refused(nn.Module):
    def setup(self):
        self.tally = Tally()

    def __call__(self, x):
        return (self.tally() if x > 0 else x) + self.tally()


class Dropping(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.3, deterministic=False)(x)


@agrees((X,), (-X,))
class test_a_traced_count_of_draws_in_lifted_transformations(nn.Module):
    @nn.compact
    def __call__(self, x):
        first, second = nn.remat(Dropping)(), nn.jit(Dropping)()
        if x.sum() > 0:
            x = second(first(x))
        return second(first(second(first(x))))


@agrees((X, 0), (X, 2))
class test_a_traced_index_chooses_the_layer(nn.Module):
    def setup(self):
        self.heads = [Block() for _ in range(3)]

    def __call__(self, x, task):
        if self.is_initializing():
            return [head(x) for head in self.heads][0]
        return self.heads[task](x)


def test_a_branch_inside_a_lifted_transformation():
    class Gate(nn.Module):
        @nn.compact
        def __call__(self, x, _):
            calls = self.variable("state", "calls", jnp.zeros, ())
            if x > 0:
                calls.value += 1
                x = x - 1
            return x, None

    @jax.jit
    @ag.convert
    def run(x):
        gates = nn.scan(Gate, variable_axes={"state": 0}, length=3)()
        return gates.apply({"state": {"calls": jnp.zeros(3)}}, x, None, mutable="state")

    assert_same(run(1.5), ((-0.5, None), {"state": {"calls": np.array([1.0, 1, 0])}}))


@agrees((X,), (-X,))
class test_a_branch_around_a_lifted_transformation(nn.Module):
    @nn.compact
    def __call__(self, x):
        if x.sum() > 0:
            x = nn.remat(Block)()(x)
        return x


@refused("The name of the next Dense depends on a traced value.*give each a `name`", X)
class test_a_name_that_depends_on_the_path_is_refused(nn.Module):
    @nn.compact
    def __call__(self, x):
        if x.sum() > 0:
            x = nn.Dense(3)(x)
        return nn.Dense(3)(x)


@refused("The name of the next Dense depends on a traced value", X, 2)
class test_a_new_layer_in_each_iteration_is_refused(nn.Module):
    @nn.compact
    def __call__(self, x, n):
        for _ in range(n):
            x = nn.Dense(3)(x)
        return x


@refused("params/Dense_0/.*is_initializing", X, at_init=True)
class test_a_parameter_of_one_path_only_is_refused(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(x) if x.sum() > 0 else x


@refused("intermediates/inputs.*`sow` after it", X)
class test_a_value_that_one_path_sows_is_refused(nn.Module):
    def __call__(self, x):
        self.sow("intermediates", "inputs", x)
        if x.sum() > 0:
            self.sow("intermediates", "inputs", x)
        return x


def test_a_decorated_method_needs_no_converted_caller():
    class Model(nn.Module):
        @nn.compact
        @ag.convert
        def __call__(self, x):
            return nn.Dense(3)(x) if x.sum() > 0 else x

    variables = Model().init(KEY, X)
    for x in X, -X:
        assert_same(jax.jit(Model().apply)(variables, x), Model().apply(variables, x))


def test_a_long_plain_loop_over_one_layer_is_a_graph_loop():
    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            cell = nn.Dense(3)
            for _ in range(30):
                x = jnp.tanh(cell(x))
            return x

    variables, apply = Model().init(KEY, X), ag.convert(lambda variables, x: Model().apply(variables, x))
    assert_same(jax.jit(apply)(variables, X), Model().apply(variables, X))
    assert_same(jax.jit(ag.convert(lambda x: Model().init(KEY, x)))(X), variables)
    assert loops(jax.make_jaxpr(apply)(variables, X)) == 1


@pytest.mark.parametrize("length", [0, 53, 62, 118])
def test_the_digest_of_a_traced_count(length):
    prefix, counts = bytes(range(1, length + 1)), [1, 255, 256, 65535, 65536, 2**24, 2**31 - 1]
    messages = [prefix + count.to_bytes((count.bit_length() + 7) // 8) for count in counts]
    expected = [int.from_bytes(hashlib.sha1(message).digest()[:4]) for message in messages]
    assert jax.vmap(lambda count: digest_start(prefix, count))(jnp.array(counts)).tolist() == expected
