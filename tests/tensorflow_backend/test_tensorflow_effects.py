"""Variables, checks, prints and datasets."""

import io

import pytest
import tensorflow as tf
from tensorflow_oracle import agrees, assert_same, graph_of, operations, tensors

import autograph_lite as ag


def test_assignments_happen_in_order():
    log, flag = tf.Variable(0), tf.Variable(True)

    def f(n):
        log.assign(1)
        flag.assign(n > 0)
        seen = log + 0
        while flag:
            if log % 2 == 0:
                log.assign(log * 10 + 1)
            else:
                log.assign(log * 10 + 2)
            seen += log
            n -= 1
            flag.assign(n > 0)
        if log > 100:
            log.assign_add(5)
        return seen, log + 0

    agrees(f, (4,), (1,), (0,))
    agrees(f, (4,), (0,), jit_compile=True)


def test_a_variable_as_first_value_and_as_rows():
    v = tf.Variable([1.0] * 20)

    def f(n):
        v.assign(tf.range(20.0))
        x = v
        for _ in range(n):
            x = x * 2
        for row in v:
            v.assign_add(tf.fill([20], row))
        return x + v

    agrees(f, (2,), (1,))


def test_gradient_by_a_variable_that_only_a_branch_reads():
    w = tf.Variable(3.0)

    def f(x):
        with tf.GradientTape() as tape:
            while x < 50:
                x = x * w if x > 2 else x + 1
        return tape.gradient(x, w)

    agrees(f, (1.0,), (20.0,))


def test_writing_into_a_slice_leaves_the_variable_alone():
    v = tf.Variable([[1.0, 2.0]])

    def f():
        row = v[0]
        row[0] = 5.0
        v[0, 1].assign(7.0)
        return row, v.read_value()

    assert_same(graph_of(f, ())(), tuple(tensors(([5.0, 2.0], [[1.0, 7.0]]))))


def test_containers_of_a_module_are_state():
    module = tf.Module()

    def f(x):
        module.counts, module.items = {"up": 0}, [1.0]
        if x > 0:
            module.counts["up"] += 1
            module.items[0] = x
        return module.counts["up"], module.items[0]

    agrees(f, (2.0,), (-2.0,))


def test_a_failed_check_stops_the_assignments_after_it():
    total = tf.Variable(0.0)

    def f(values):
        total.assign(100.0)
        assert values[0] != 0, "starts with zero"
        for i in range(tf.size(values)):
            total.assign_add(1.0)
            if values[i] < 0:
                raise ValueError(f"item {i} is {values[i]:.2f}")
            total.assign_add(values[i])
        total.assign_add(1000.0)

    graph = graph_of(f, ([1.0, 2.0, 3.0],))
    for values, message, left in ([1.0, -2.0, 3.0], r"ValueError: item 1 is -2.00", 103), ([0.0] * 3, "zero", 100):
        for _ in range(20):
            with pytest.raises(tf.errors.InvalidArgumentError, match=message + r" \(.*effects.py:\d+\)"):
                graph(tf.constant(values))
            assert total == left
    graph(tf.constant([1.0, 2.0, 3.0]))
    assert total == 1109


def guarded(x):
    if x <= 0:
        raise ValueError("not positive")
    while x < 10:
        x *= 2
    return x


def test_a_failed_check_ends_a_loop_that_it_guards():
    with pytest.raises(tf.errors.InvalidArgumentError, match="not positive"):
        agrees(guarded, (3.0,))(tf.constant(0.0))


def test_checks_under_xla():
    with pytest.raises(ag.StagingError, match=r"XLA would drop the check for ValueError: not positive.*checks=False"):
        graph_of(guarded, (3.0,), jit_compile=True)
    inner = tf.function(ag.convert(guarded))
    inner(tf.constant(3.0))
    with pytest.raises(tf.errors.InvalidArgumentError, match="XLA_would_drop_this_check"):
        tf.function(lambda x: inner(x), jit_compile=True, autograph=False)(tf.constant(3.0))
    assert "Assert" not in operations(agrees(guarded, (3.0,), jit_compile=True, checks=False))


def test_print(capfd):
    v = tf.Variable(0)

    def f(x, n):
        print("start", x)
        for i in range(n):
            v.assign(i)
            if i != 1:
                print(f"{i:3d} {x * i:.3f} {x > 1}", [x], tf.stack([n, n]), sep="|")
        print("end %d" % n)  # noqa: UP031

    graph = graph_of(f, (2.0, 3))
    assert capfd.readouterr().out == ""
    graph(*tensors((2.0, 3)))
    assert capfd.readouterr().out == "start 2.0\n  0 0.000 True|[2.0]|[3 3]\n  2 4.000 True|[2.0]|[3 3]\nend <traced>\n"
    with pytest.raises(ag.StagingError, match="XLA cannot print"):
        graph_of(f, (2.0, 3), jit_compile=True)
    with pytest.raises(ag.StagingError, match="cannot write to a Python file"):
        graph_of(lambda x: print(x, file=io.StringIO()), (1.0,))


def batches(n):
    return tf.data.Dataset.range(n).map(lambda i: {"x": tf.cast(i, tf.float32)}).batch(2)


def test_dataset():
    def f(n):
        total, last = 0, -1
        for last, batch in enumerate(batches(n), 1):
            if batch["x"][0] == 2:
                continue
            total += tf.reduce_sum(batch["x"]) * last
            if total > 20:
                break
        else:
            total = -total
        return total + 0.0, last

    graph = agrees(f, *[(tf.constant(n, tf.int64),) for n in (3, 0, 100)])
    assert operations(graph).count("While") == 1


def test_dataset_in_zip_and_in_a_reduction():
    data = tf.data.Dataset.from_tensor_slices(([1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]))

    def f(n):
        total = 0.0
        for i, (a, b), (c, _) in zip(range(n), data, data.skip(1)):
            total += a * b * c + i
        return total, sum(a * b for a, b in data if a > 1), any(b > 7 for _, b in data)

    agrees(f, (2,), (9,), (0,))


def test_an_iterator_is_left_where_python_would_leave_it():
    def f(limit):
        stream = iter(tf.data.Dataset.from_tensor_slices([1, 2, 3, 4, 5, 6, 7, 8]))
        first = next(stream)
        for item in stream:
            if item >= limit:
                break
        for _ in range(limit):
            first += next(stream)
        return first, stream.get_next()

    agrees(f, (2,), (3,))


def test_gradient_through_a_dataset_loop():
    data = tf.data.Dataset.from_tensor_slices([1.0, 2.0, 3.0])

    def f(w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            loss = 0
            for x in data:
                loss += (w * x) ** 2
        return tape.gradient(loss, w)

    agrees(f, (0.5,))


def test_a_list_of_a_dataset_cannot_be_returned():
    with pytest.raises(ag.StagingError, match="A list whose size is traced leaves converted code"):
        graph_of(lambda: [x for x in tf.data.Dataset.range(3)], ())


def test_op_by_op_nothing_changes():
    v, notes = tf.Variable([1.0, 2.0]), []

    def f(x):
        v.assign([1.0, 2.0])
        notes.clear()
        for i, batch in enumerate(batches(5)):
            if x > i:
                notes.append(f"{float(x):.1f} {batch['x'].numpy()}")
                v.assign_add(v)
        count = 0
        while count < x:
            count += 1
        return type(count), list(notes), v.numpy().tolist(), [float(row) for row in v]

    assert ag.convert(f)(tf.constant(1.5)) == f(tf.constant(1.5))
    with pytest.raises(ValueError, match="not positive"):
        ag.convert(guarded)(tf.constant(0.0))

    def write():
        v[0] = 3.0

    with pytest.raises(TypeError, match="does not support item assignment"):
        ag.convert(write)()
