"""Converted code against the fastest hand-written form, under `torch.export`.

    python benchmarks/torch_graphs.py [PROGRAM ...]

A branch is written with `torch.cond` and with `torch.where`, and a loop of known length with `torch.while_loop`,
unrolled and, where it can be, vectorised. Each figure is converted over the form that is best at that. They alternate,
and each keeps its least CPU time.
"""

import sys
import time
import warnings
from typing import Any, NamedTuple

import torch
from common import against_fastest, collatz

import autograph_lite as ag


def newton(a):
    x = a + 1
    while (x * x - a).abs().max() > 1e-4 * a.max():
        x = x - 0.1 * (x - a / x)
    return x


def newton_by_hand(a):
    def test(x):
        return (x * x - a).abs().max() > 1e-4 * a.max()

    return torch.while_loop(test, lambda x: (x - 0.1 * (x - a / x),), (a + 1,))[0]


def collatz_by_hand(n):
    def body(n, steps):
        return torch.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, (n,)), steps + 1

    return torch.while_loop(lambda n, steps: n != 1, body, (n, torch.zeros((), dtype=torch.int64)))[1]


def collatz_by_where(n):
    def body(n, steps):
        return torch.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return torch.while_loop(lambda n, steps: n != 1, body, (n, torch.zeros((), dtype=torch.int64)))[1]


def recurrence(weights, inputs):
    hidden = weights[0] * 0
    for x in inputs:
        hidden = torch.tanh(weights @ hidden + x)
    return hidden


def recurrence_by_hand(weights, inputs):
    def body(i, hidden):
        return i + 1, torch.tanh(weights @ hidden + inputs[i.item()])

    start = torch.zeros((), dtype=torch.int64), weights[0] * 0
    return torch.while_loop(lambda i, hidden: i < len(inputs), body, start)[1]


def early_exit(weights, hidden, steps):
    for _ in range(steps):
        hidden = hidden + 0.01 * torch.sigmoid(weights @ hidden)
        if hidden.mean() > 1:
            break
    return hidden


def early_exit_by_hand(weights, hidden, steps):
    def body(i, done, hidden):
        hidden = hidden + 0.01 * torch.sigmoid(weights @ hidden)
        return i + 1, hidden.mean() > 1, hidden

    start = torch.zeros((), dtype=torch.int64), torch.zeros((), dtype=torch.bool), hidden + weights[0] * 0
    return torch.while_loop(lambda i, done, hidden: (i < steps) & ~done, body, start)[2]


def experts(weights, x):
    if x.sum() > 0:
        x = torch.relu(x @ weights[0])
    else:
        x = torch.tanh(x @ weights[1])
    return x


def experts_by_hand(weights, x):
    arms = lambda x, w: torch.relu(x @ w[0]), lambda x, w: torch.tanh(x @ w[1])
    return torch.cond(x.sum() > 0, *arms, (x, weights))


def experts_by_where(weights, x):
    return torch.where(x.sum() > 0, torch.relu(x @ weights[0]), torch.tanh(x @ weights[1]))


def long_range(x):
    for _ in range(200):
        x = x + 0.2 * (torch.roll(x, 1) - x)
    return x


def long_range_by_hand(x):
    def body(i, x):
        return i + 1, x + 0.2 * (torch.roll(x, 1) - x)

    return torch.while_loop(lambda i, x: i < 200, body, (torch.zeros((), dtype=torch.int64), x))[1]


def independent(errors):
    total = 0.0
    for error in errors:
        total += 0.5 * error * error if abs(error) < 0.1 else 0.1 * (abs(error) - 0.05)
    return total


def independent_by_hand(errors):
    sizes = abs(errors)
    return torch.where(sizes < 0.1, 0.5 * errors * errors, 0.1 * (sizes - 0.05)).sum()


def nested(x, n):
    for _ in range(n):
        for _ in range(n):
            x = torch.sin(x) + 0.1
    return x


def nested_by_hand(x, n):
    def counted(step, x):
        start = torch.zeros((), dtype=torch.int64), x
        return torch.while_loop(lambda i, x: i < n, lambda i, x: (i + 1, step(x)), start)[1]

    return counted(lambda x: counted(lambda x: torch.sin(x) + 0.1, x), x)


class Program(NamedTuple):
    plain: Any
    by_hand: list  # The plain function is among them if it exports as it is, unrolled.
    inputs: tuple


def programs():
    generator = torch.Generator().manual_seed(0)

    def noise(*shape):
        return torch.randn(shape, generator=generator) / 8

    return [
        Program(newton, [newton_by_hand], (noise(64).abs() + 1,)),
        Program(collatz, [collatz_by_hand, collatz_by_where], (torch.tensor(27),)),
        Program(recurrence, [recurrence_by_hand, recurrence], (noise(64, 64), noise(200, 64))),
        Program(early_exit, [early_exit_by_hand], (noise(64, 64), noise(64), torch.tensor(500))),
        Program(experts, [experts_by_hand, experts_by_where], (noise(2, 64, 64), noise(32, 64))),
        Program(nested, [nested_by_hand], (noise(64), torch.tensor(12))),
        Program(long_range, [long_range_by_hand, long_range], (noise(256),)),
        Program(independent, [independent_by_hand], (noise(100_000),)),
    ]


class _Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def _export(function, inputs):
    torch.compiler.reset()  # Dynamo would otherwise remember the hand-written bodies.
    return torch.export.export(_Module(function), inputs)


def _compare(forms, inputs, call, repeats):
    graphs = [_export(function, inputs).module() for function in forms]
    runs = [lambda graph=graph: call(graph) for graph in graphs]
    for run in runs[1:]:
        torch.testing.assert_close(runs[0](), run())
    return against_fastest(runs, repeats, time.process_time)


def ratios(program, repeats=3):
    """`run` and `export` are with gradients off. `run, differentiable` is the same run of a graph that has them."""
    forms, inputs = [ag.convert(program.plain), *program.by_hand], program.inputs
    with torch.no_grad():
        found = {"run": _compare(forms, inputs, lambda graph: graph(*inputs), 30 * repeats)}
        found["export"] = against_fastest([lambda f=f: _export(f, inputs) for f in forms], repeats, time.process_time)
    found["run, differentiable"] = _compare(forms, inputs, lambda graph: graph(*inputs), 30 * repeats)
    if inputs[0].is_floating_point():
        trained = (inputs[0].clone().requires_grad_(), *inputs[1:])
        found["gradient"] = _compare(
            forms, trained, lambda g: torch.autograd.grad(g(*trained).sum(), trained[0]), repeats
        )
    return found


def measure(repeats=3, names=None):
    """For each program, or for those with these names, the ratio of each kind of time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with warnings.catch_warnings(action="ignore"):
            chosen = [program for program in programs() if names is None or program.plain.__name__ in names]
            return {program.plain.__name__: ratios(program, repeats) for program in chosen}
    finally:
        torch.set_num_threads(threads)


if __name__ == "__main__":
    for name, found in measure(names=sys.argv[1:] or None).items():
        print(f"{name:12}", "   ".join(f"{kind} {value:.2f}" for kind, value in found.items()))
