"""Flax NNX programs that run op by op. Under `nnx.jit` each must give the same results and leave the same state."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from library_oracle import assert_same, loops

import autograph_lite as ag

flax = pytest.importorskip("flax")
nnx = pytest.importorskip("flax.nnx")
optax = pytest.importorskip("optax")

END, VOCABULARY, LENGTH = 3, 11, 24
X = jnp.array(np.random.default_rng(0).normal(size=(16, 3)), jnp.float32)
Y = X @ jnp.array([1.0, -2.0, 0.5])
BOTH_SIGNS = (abs(X),), (-abs(X),)


def agrees(make, *inputs, tolerance=1e-4, marks=()):
    """Turn `f(*objects, *arrays)` into a test of one graph. The objects go on from each input to the next."""

    def decorate(function):
        def test():
            eager, staged, graph = make(), make(), nnx.jit(ag.convert(function))
            for each in inputs:
                assert_same((graph(*staged, *each), staged), (function(*eager, *each), eager), tolerance)

        test.pytestmark = [mark.mark for mark in marks]
        return test

    return decorate


class Decoder(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Embed(VOCABULARY, 8, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, 8, decode=True, rngs=rngs)
        self.head = nnx.Linear(8, VOCABULARY, rngs=rngs)
        self.attention.init_cache((1, LENGTH, 8))

    def __call__(self, token):
        x = self.embed(jnp.reshape(token, (1, 1)))
        return self.head(x + self.attention(x))[0, 0]


class Net(nnx.Module):
    def __init__(self, rngs):
        self.hidden = nnx.Linear(3, 8, use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.drop = nnx.Dropout(0.1, rngs=rngs)
        self.out = nnx.Linear(8, 1, rngs=rngs)

    def __call__(self, x):
        return self.out(self.drop(nnx.relu(self.norm(self.hidden(x)))))[:, 0]


class Counter(nnx.Module):
    def __init__(self, step=1.0):
        self.seen = nnx.Variable(jnp.zeros(3))
        self.total = jnp.zeros(())
        self.step = nnx.Param(jnp.array(step))

    def __call__(self, x):
        self.seen[...] += self.step[...]
        return x * self.seen[0]


def counter():
    return (Counter(),)


def counters():
    return Counter(1.0), Counter(10.0)


def loss_of(model, x, y):
    return jnp.mean((model(x) - y) ** 2)


def trainee():
    model = Net(nnx.Rngs(0))
    return model, nnx.Optimizer(model, optax.adam(0.05), wrt=nnx.Param)


def linear():
    return (nnx.Linear(3, 1, rngs=nnx.Rngs(0)),)


@agrees(lambda: (Decoder(nnx.Rngs(0)),), (jnp.array(1),), marks=[pytest.mark.long])
def test_decoding_with_a_cache(model, token):
    tokens = jnp.zeros(LENGTH, int)
    for i in range(LENGTH):
        token = jnp.argmax(model(token))
        tokens = tokens.at[i].set(token)
        if token == END:
            break
    return tokens


@agrees(trainee, (X, Y), tolerance=1e-2, marks=[pytest.mark.long])
def test_training_with_early_stopping(model, optimizer, x, y):
    best, bad = float("inf"), 0
    for step in range(1000):
        loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
        optimizer.update(model, grads)
        if loss < best - 1e-3:
            best, bad = loss, 0
        else:
            bad += 1
            if bad >= 3:
                break
    return best, step


@agrees(trainee, (X, Y), (X, Y * jnp.inf), (X, Y), tolerance=1e-3, marks=[pytest.mark.long])
def test_a_bad_step_is_skipped(model, optimizer, x, y):
    loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
    if jnp.isfinite(loss):
        optimizer.update(model, grads)
    return loss


@agrees(lambda: (nnx.BatchNorm(3, rngs=nnx.Rngs(0)),), *BOTH_SIGNS)
def test_batch_statistics_in_a_branch(norm, x):
    return norm(x) if x.sum() > 0 else x


@agrees(lambda: (nnx.Rngs(0),), *BOTH_SIGNS)
def test_a_random_stream_in_a_branch_and_after_it(rngs, x):
    if x.sum() > 0:
        x = x + jax.random.normal(rngs(), x.shape)
    return x, rngs()


@agrees(counter, *BOTH_SIGNS)
def test_a_variable_and_an_attribute_in_a_branch(counter, x):
    if x.sum() > 0:
        counter.seen[0] += 1
    else:
        counter.total = counter.total + 1
    return counter.seen[...] + counter.total


@agrees(linear, (jnp.ones(3),))
def test_a_gradient_in_a_loop(model, x):
    for step in range(100):
        loss, grads = nnx.value_and_grad(lambda m: (m(x) ** 2).sum())(model)
        model.kernel[...] -= 0.1 * grads.kernel[...]
        if loss < 1e-4:
            break
    return step, loss


@agrees(counter, (0,), (3,))
def test_nested_loops_and_branches(counter, n):
    for i in range(n):
        while counter.seen[0] < 2 * i:
            if i % 2:
                counter(1.0)
            counter(1.0)
    return counter(1.0)


@agrees(counter, *BOTH_SIGNS)
def test_two_names_of_one_variable(counter, x):
    seen = counter.seen
    if x.sum() > 0:
        seen[...] += 1
        counter.seen[...] *= 2
    return seen[...]


@agrees(counter, *BOTH_SIGNS)
def test_a_module_that_an_arm_makes_can_be_changed_afterwards(counter, x):
    if x.sum() < 0:
        return 0.0
    fresh = Counter(2.0)
    if x[0, 0] > 0:
        fresh(1.0)
    return fresh(1.0) + counter(1.0)


@agrees(counter, *BOTH_SIGNS)
def test_each_arm_makes_a_module(counter, x):
    made = Counter(2.0) if x.sum() > 0 else Counter(3.0)
    return made(1.0) + made(1.0)


@agrees(counter, (0,), (5,))
def test_the_best_state_is_kept_and_restored(counter, n):
    best, kept = 9.0, nnx.clone(nnx.state(counter))
    for _ in range(n):
        if (distance := abs(counter(1.0) - 3)) < best:
            best, kept = distance, nnx.clone(nnx.state(counter))
    nnx.update(counter, kept)
    return best


@agrees(counters, *BOTH_SIGNS)
def test_a_branch_chooses_the_module(first, second, x):
    chosen = first if x.sum() > 0 else second
    return chosen(1.0) + first(1.0) + chosen(1.0)


@agrees(lambda: (nnx.List(counters()),), (0,), (1,), (-1,))
def test_a_traced_index_chooses_the_module(layers, i):
    return layers[i](1.0) + layers[0](1.0)


@agrees(lambda: ([nnx.BatchNorm(3, rngs=nnx.Rngs(0)) for _ in range(2)],), (0, X), (1, X))
def test_a_traced_index_chooses_a_layer_of_the_library(layers, i, x):
    return layers[i](x)


@agrees(counter, (1.0,), (-1.0,))
def test_a_handler_sees_the_state_at_the_raise(counter, x):
    try:
        counter(1.0)
        if x < 0:
            raise ValueError
        counter(1.0)
    except ValueError:
        counter.seen[1] = -1
    return counter.seen[...]


@agrees(counter, *BOTH_SIGNS)
def test_a_function_with_its_own_jit_in_a_branch(counter, x):
    if x.sum() > 0:
        return nnx.jit(lambda counter: counter(2.0))(counter)
    return 0.0


@agrees(lambda: (nnx.MultiMetric(loss=nnx.metrics.Average("loss")),), (X[:, 0],))
def test_metrics_in_a_loop(metrics, losses):
    for loss in jnp.tile(losses, 2):
        if loss > 0:
            metrics.update(loss=loss)
    return metrics.compute()


def test_a_branch_inside_a_gradient_and_a_batch():
    def loss(counter, x):
        return counter(x) * counter.step[...] if x > 0 else x

    def gradients(loss, counter, x):
        return nnx.grad(loss)(counter, x), counter

    for x in 2.0, -2.0:
        assert_same(
            nnx.jit(lambda *a: gradients(ag.convert(loss), *a)[0])(Counter(), x), gradients(loss, Counter(), x)[0]
        )
    batch = nnx.vmap(lambda _: Counter())(jnp.zeros(2))
    assert nnx.vmap(ag.convert(loss))(batch, jnp.array([2.0, -2.0])).tolist() == [2, -2]
    assert batch.seen[:, 0].tolist() == [1, 0]


def test_a_long_plain_training_loop_is_one_graph_loop():
    def train(model, optimizer, x):
        for _ in range(40):
            loss, grads = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
            optimizer.update(model, grads)
        return loss

    def make():
        (model,) = linear()
        return model, nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

    eager, staged = make(), make()
    assert_same((nnx.jit(ag.convert(train))(*staged, X), staged), (train(*eager, X), eager), 1e-3)
    assert loops(jax.make_jaxpr(ag.convert(train))(*make(), X)) == 1


def test_a_module_from_outside_the_trace_still_cannot_be_changed():
    outside = Counter()

    with pytest.raises(ag.StagingError, match="different trace level"):
        jax.jit(ag.convert(lambda x: outside(x) if x > 0 else x))(1.0)
    assert outside(1.0) == 1


def test_a_refusal_leaves_the_module_to_its_own_trace():
    def refused(counter, x):
        if x > 0:
            counter(1.0)
            hash(x)

    def attempt(counter, x):
        with pytest.raises(ag.StagingError):
            ag.convert(refused)(counter, x)
        return counter(1.0)

    assert nnx.jit(attempt)(Counter(), 1.0) == 1


def test_an_attribute_of_one_path_only_is_refused():
    def keep(counter, x):
        if x > 0:
            counter.inputs = nnx.Intermediate(x)

    with pytest.raises(ag.StagingError, match="counter"):
        nnx.jit(ag.convert(keep))(Counter(), 1.0)


def test_a_static_attribute_may_be_traced_until_the_function_returns():
    def switch(drop, x):
        if x > 0:
            drop.eval()

    def switch_back(drop, x):
        switch(drop, x)
        was_off = drop.deterministic
        drop.train()
        return was_off

    drop = nnx.Dropout(0.5, rngs=nnx.Rngs(0))
    assert nnx.jit(ag.convert(switch_back))(drop, 1.0)
    with pytest.raises(ag.StagingError, match="`drop.deterministic` depends on a traced value"):
        nnx.jit(ag.convert(switch))(drop, 1.0)
    assert drop.deterministic is False


@pytest.mark.parametrize("mode", ["ref", "hijax"])
def test_a_variable_that_jax_itself_changes(mode):
    def bounce(x):
        value = nnx.Variable(x, **{mode: True})
        if x > 0:
            value[...] += 1
        while value[...] < 5:
            value[...] *= -2
        return value[...]

    try:
        jax.eval_shape(lambda x: nnx.Variable(x, **{mode: True}).set_value(x), 1.0)
    except flax.errors.FlaxError:
        pytest.skip("this Flax allows no change to such a variable under a trace")
    graph = jax.jit(ag.convert(bounce))
    for x in jnp.array([2.0, -1.0]):
        assert graph(x) == bounce(x)
