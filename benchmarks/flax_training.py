"""A thousand steps of training a Flax NNX model, as plain Python and with Flax's own loops."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import ratio
from flax import nnx

import autograph_lite as ag

STEPS = 1000


class Net(nnx.Module):
    def __init__(self, rngs):
        self.hidden = nnx.Linear(16, 32, use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(32, rngs=rngs)
        self.drop = nnx.Dropout(0.1, rngs=rngs)
        self.out = nnx.Linear(32, 1, rngs=rngs)

    def __call__(self, x):
        return self.out(self.drop(nnx.relu(self.norm(self.hidden(x)))))[:, 0]


def loss_of(model, x, y):
    return jnp.mean((model(x) - y) ** 2)


def train(model, optimizer, x, y):
    for _ in range(STEPS):
        loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
        optimizer.update(model, grads)
    return loss


def train_by_hand(model, optimizer, x, y):
    def step(_, carry):
        model, optimizer, _ = carry
        loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
        optimizer.update(model, grads)
        return model, optimizer, loss

    return nnx.fori_loop(0, STEPS, step, (model, optimizer, jnp.float32(0)))[2]


def skip(model, optimizer, x, y):
    for _ in range(STEPS):
        loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
        if jnp.isfinite(loss):
            optimizer.update(model, grads)
    return loss


def skip_by_hand(model, optimizer, x, y):
    def step(_, carry):
        model, optimizer, _ = carry
        loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
        nnx.cond(jnp.isfinite(loss), lambda m, o, g: o.update(m, g) and None, lambda *_: None, model, optimizer, grads)
        return model, optimizer, loss

    return nnx.fori_loop(0, STEPS, step, (model, optimizer, jnp.float32(0)))[2]


def stop(model, optimizer, x, y):
    for _ in range(STEPS):
        loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
        optimizer.update(model, grads)
        if loss < 1e-6:
            break
    return loss


def stop_by_hand(model, optimizer, x, y):
    def step(carry):
        model, optimizer, made, _ = carry
        loss, grads = nnx.value_and_grad(loss_of)(model, x, y)
        optimizer.update(model, grads)
        return model, optimizer, made + 1, loss

    def goes_on(carry):
        return (carry[2] < STEPS) & ~(carry[3] < 1e-6)

    return nnx.while_loop(goes_on, step, (model, optimizer, 0, jnp.float32(1)))[3]


PROGRAMS = {
    "every step": (train, train_by_hand),
    "skipping bad steps": (skip, skip_by_hand),
    "stopping early": (stop, stop_by_hand),
}


def trainee():
    model = Net(nnx.Rngs(0))
    return model, nnx.Optimizer(model, optax.sgd(1e-3, momentum=0.9), wrt=nnx.Param)


def measure(clock=time.perf_counter):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(64, 16)), jnp.float32)
    y, ratios = x.sum(1), {"run time": {}, "tracing and compiling": {}}
    for name, (plain, by_hand) in PROGRAMS.items():
        functions, objects = (ag.convert(plain), by_hand), trainee()
        builds = [lambda f=f: nnx.jit(lambda *a: f(*a)).lower(*objects, x, y).compile() for f in functions]
        ratios["tracing and compiling"][name] = ratio(*builds, 5, clock)
        graphs = list(map(nnx.jit, functions))
        np.testing.assert_allclose(*(graph(*trainee(), x, y) for graph in graphs), rtol=1e-2)
        runs = [lambda graph=graph: jax.block_until_ready(graph(*objects, x, y)) for graph in graphs]
        ratios["run time"][name] = ratio(*runs, 15, clock)
    return ratios


if __name__ == "__main__":
    for kind, found in measure().items():
        print(kind, *(f"{name} {value:.2f}" for name, value in found.items()), sep="; ")
