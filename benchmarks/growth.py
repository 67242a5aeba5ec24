#!/usr/bin/env python3
"""How the CPU time of staging into JAX grows when a program, or the state beside it, is ten times as large.

    growth.py [NAME ...]

A program may cost 15 times as much. State that it only reads may cost 3 times as much. Exit status 0 when all hold.
"""

import functools
import importlib.util
import sys
import tempfile
import time
from pathlib import Path

import jax

import autograph_lite as ag

HEAD = "import types\nimport jax.numpy as jnp\nimport numpy as np\n"
BRANCHES = "def f(x):\n for i in (0,) * 20:\n  if x > i: x = x - {}\n return x"
GROWING_LIST = (
    "def f(x):\n out = []\n for _ in [()] * {n}:\n  a = jnp.zeros(2)\n  a[0] = x\n  out.append(a)\n return out"
)
RECORDS = "DATA = [{{'a': [1.0]}} for _ in range({n})]\n"


def nested_whiles(depth):
    loops = [f"{' ' * d}k{d} = 0\n{' ' * d}while k{d} < x:\n{' ' * d} k{d} += 1\n" for d in range(1, depth + 1)]
    return f"def f(x):\n t = 0\n{''.join(loops)}{' ' * depth} t += 0.5\n return t"


def elif_arms(n, value):
    arms = "".join(f" {'el' * bool(i)}if x < {i}: y = {value.format(i)}\n" for i in range(n))
    return f"def f(x):\n{arms} else: y = -x\n return y"


def early_returns(n, value):
    return "def f(x):\n" + "".join(f" if x < {i}: return {value.format(i)}\n" for i in range(n)) + " return -x"


# Name: the smaller size, the limit, and the source at a size.
ROWS = {
    "nested_whiles": (2, 15, lambda n: nested_whiles(n)),
    "writes_through_kept_rows": (
        30,
        15,
        "def f(x):\n a = jnp.zeros(({n}, 2))\n for row in list(a):\n  row[0] = x\n return a".format,
    ),
    "writes_beside_a_growing_list": (
        100,
        15,
        GROWING_LIST.format,
    ),
    "best_of_objects": (
        20,
        15,
        "def f(x):\n return max([types.SimpleNamespace(v=x * i) for i in range({n})], key=lambda p: p.v).v".format,
    ),
    "branches_that_read_records": (2000, 3, (RECORDS + BRANCHES.format("DATA[1]['a'][0]")).format),
    "branches_that_read_a_large_array": (20, 3, ("DATA = np.ones({n} << 17)\n" + BRANCHES.format("DATA[1]")).format),
    "writes_beside_records": (
        2000,
        3,
        (RECORDS + "def f(x):\n a = jnp.zeros(9)\n for i in range(9): a[i] = x * DATA[1]['a'][0]\n return a").format,
    ),
}
# These are compiled too, after this transformation.
COMPILED = {}
for chain in elif_arms, early_returns:
    for kind, value, transform in [
        ("constant", "{}.5", lambda f: f),
        ("computed", "jnp.sin({} * x)", lambda f: f),
        ("vmap", "jnp.sin({} * x)", lambda f: lambda x: jax.vmap(f)(x * jax.numpy.arange(8))),
        ("grad", "jnp.sin({} * x)", jax.grad),
    ]:
        ROWS[f"compiling_{chain.__name__}_{kind}"] = 50, 15, functools.partial(chain, value=value)
        COMPILED[f"compiling_{chain.__name__}_{kind}"] = transform


def seconds(source, transform=None):
    """The best of three, each of a function that has not been converted before. One, if it is compiled too."""
    times = []
    for _ in range(1 if transform else 3):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "subject.py")
            path.write_text(f"{HEAD}{source}\n")
            spec = importlib.util.spec_from_file_location("subject", path)
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            start = time.process_time()
            if transform:
                jax.jit(transform(ag.convert(module.f))).lower(1.0).compile()
            else:
                jax.jit(ag.convert(module.f)).trace(1.0)
            times.append(time.process_time() - start)
    return min(times)


def main():
    names, within = sys.argv[1:] or list(ROWS), 0
    seconds(early_returns(2, "x"), jax.grad)  # What is loaded at first use is no part of a row.
    for name in names:
        size, limit, source = ROWS[name]
        small, large = (seconds(source(n=n), COMPILED.get(name)) for n in (size, 10 * size))
        within += large <= limit * small
        print(f"{name:33} {small:6.2f} s, then {large:6.2f} s: {large / small:5.1f}x (limit {limit})", flush=True)
    print(f"{within} of {len(names)} rows within their limit")
    return int(within < len(names))


if __name__ == "__main__":
    sys.exit(main())
