"""`jax.Ref` in converted code. The oracle is the same function on a NumPy array."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autograph_lite as ag

INPUTS = np.float32([0.5, 3, 20])


def reads_and_writes(ref, x):
    alias, held = ref, {"ref": ref}
    ref[1] = x
    before = alias[1]
    alias[...] += 1
    held["ref"][2:4] *= 2
    ref[0], ref[1] = ref[1], ref[0]
    return before + len(ref) + (alias is ref)


def in_branches(ref, x):
    if x > 1:
        ref[0] = x
        if ref[0] > 10:
            ref[1] += 5
            return ref[1]
    else:
        ref[2] = -x
    return ref[0] if x > 2 and ref[3] > 0 else ref[2]


def in_a_while(ref, x):
    count = 0
    while x > 1:
        ref[count % 4] += x
        x, count = x / 2, count + 1
    return count


def in_the_test_of_a_while(ref, x):
    while ref[0] < x:
        ref[0] += 2
    return ref[0]


def in_loops_with_exits(ref, x):
    for i in range(40):
        if i > x:
            break
        for j in range(int(x)):
            if j % 2:
                continue
            ref[j % 4] += 1
    return i


def in_a_loop_that_looks_independent(ref, x):
    total = 0.0
    for i in range(100):
        total += ref[i % 4] * x
        if i < x:
            ref[(i + 1) % 4] += 1
    return total


def made_inside(ref, x):
    own = jax.new_ref(jnp.zeros(2)) if isinstance(ref, jax.Ref) else np.zeros(2)
    own[0] = x
    while own[0] > 1:
        own[0] /= 2
        own[1] += 1
    return own[1]


def one_of_two(ref, x):
    other = jax.new_ref(jnp.zeros(4)) if isinstance(ref, jax.Ref) else np.zeros(4)
    chosen = ref if x > 1 else other
    chosen[0] = 7.0
    return other[0] + chosen[1]


def beside_a_growing_list(ref, x):
    seen = []
    while x > 1:
        if x > 4:
            seen.append(x)
            ref[0] += 1
        x /= 2
    return len(seen)


def start():
    return np.arange(4, dtype=np.float32)


@pytest.mark.parametrize(
    "program",
    [
        reads_and_writes,
        in_branches,
        in_a_while,
        in_the_test_of_a_while,
        in_loops_with_exits,
        in_a_loop_that_looks_independent,
        made_inside,
        one_of_two,
        beside_a_growing_list,
    ],
)
def test_a_ref_acts_as_a_numpy_array_also_in_each_lane(program):
    arrays = np.stack([start() for _ in INPUTS])
    expected = list(map(program, arrays, INPUTS))
    graph = jax.jit(ag.convert(program))
    refs = [jax.new_ref(start()) for _ in INPUTS]
    np.testing.assert_allclose(list(map(graph, refs, INPUTS)), expected)
    np.testing.assert_allclose([ref[...] for ref in refs], arrays)
    batch = jax.new_ref(np.stack([start() for _ in INPUTS]))
    np.testing.assert_allclose(jax.jit(jax.vmap(graph))(batch, INPUTS), expected)
    np.testing.assert_allclose(batch[...], arrays)


def test_a_ref_that_is_closed_over_and_one_that_the_lanes_only_read():
    calls, table = jax.new_ref(jnp.zeros(())), jax.new_ref(start())

    def count(x):
        if x > 1:
            calls[...] += table[2]

    for run in jax.jit(ag.convert(count)), ag.convert(count):
        run(0.0), run(2.0)
    assert calls[...] == 4
    assert jax.vmap(ag.convert(lambda x: table[1] if x > 1 else table[3]))(INPUTS).tolist() == [3, 1, 1]


def test_the_gradient_of_a_loop_that_writes_a_ref():
    def f(x):
        ref = jax.new_ref(jnp.zeros(2))
        while x > 1:
            ref[0] += x * x
            x = x / 2
        return ref[0]

    assert jax.jit(jax.grad(ag.convert(f)))(5.0) == jax.grad(f)(5.0)


def test_a_view_of_a_ref():
    def f(ref, x):
        middle = ref.at[1:3]
        if x > 0:
            middle[1] = x
        return ref[...]

    assert jax.jit(ag.convert(f))(jax.new_ref(start()), 7.0).tolist() == [0, 1, 7, 3]


def outlives_its_arm(ref, x):
    own = jax.new_ref(x) if x > 0 else ref
    return own[...]


def slices(ref, x):
    start = int(x)
    return ref[start : start + 2]


@pytest.mark.parametrize(("program", "text"), [(outlives_its_arm, "cannot outlive"), (slices, "jax.ds")])
def test_what_jax_cannot_do_with_a_ref_is_refused(program, text):
    with pytest.raises(ag.StagingError, match=rf"test_refs\.py:{program.__code__.co_firstlineno + 2}: .*{text}"):
        jax.make_jaxpr(ag.convert(program))(jax.new_ref(start()), 1.0)


def store(ref, x):
    ref[0] = x


@pytest.mark.parametrize("write", [store, jax.jit(store), lambda ref, x: jax.ref.addupdate(ref, 0, x)])
def test_a_write_that_a_handled_exception_would_skip_is_refused(write):
    def f(ref, x):
        try:
            if x < 0:
                raise ValueError
            write(ref, x)
        except ValueError:
            pass

    with pytest.raises(ag.StagingError, match="changed in place after a line that may raise"):
        jax.make_jaxpr(ag.convert(f))(jax.new_ref(start()), 1.0)


def test_a_position_out_of_range_raises_as_it_does_op_by_op():
    def f(ref, at):
        try:
            return ref[at]
        except ValueError:
            return -1.0

    ref, graph = jax.new_ref(start()), jax.jit(ag.convert(f))
    assert [graph(ref, at) for at in (3, -4, 4, -5)] == [3, 0, -1, -1]
    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: Out of bound"):
        jax.jit(ag.convert(lambda ref, at: ref[..., at]))(ref, 4).block_until_ready()
