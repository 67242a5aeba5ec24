"""Effects wherever a graph is built, above all where only what a result depends on is run."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_oracle import assert_same

import autograph_lite as ag

v1 = tf.compat.v1


def in_session(function, items):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, ())
        y = function(x)
        return tf.stack([session.run(y, {x: item}) for item in items]).eval()


def over_batch(mapping, outer=lambda function: tf.function(function, autograph=False)):
    def run(function, items):
        return outer(lambda batch: mapping(function, batch))(tf.constant(items))

    return run


def as_session(function):
    def run(batch):
        values = batch.numpy()
        with tf.Graph().as_default(), v1.Session() as session:
            return session.run(function(tf.constant(values)))

    return run


def in_turn(function, batch):
    return tf.map_fn(function, batch, parallel_iterations=1)


def twice_mapped(function, batch):
    return tf.vectorized_map(lambda row: tf.vectorized_map(function, row), batch[:, None])[:, 0]


def in_dataset(function, items):
    return tf.stack(list(tf.data.Dataset.from_tensor_slices(items).map(function)))


def in_keras(function, items):
    class Layer(keras.layers.Layer):
        def call(self, batch):
            return in_turn(function, batch)

    return keras.Sequential([keras.Input(()), Layer()]).predict(np.float32(items), verbose=0)


def wrapped_function(function, items):
    graph = v1.wrap_function(function, [tf.TensorSpec([])])
    return tf.stack([graph(tf.constant(item)) for item in items])


PLACES = {
    "session": in_session,
    "vectorized_map": over_batch(tf.vectorized_map),
    "vectorized_map op by op": over_batch(tf.vectorized_map, lambda function: function),
    "vectorized_map in a session": over_batch(tf.vectorized_map, as_session),
    "vectorized_map twice": over_batch(twice_mapped),
    "map_fn": over_batch(in_turn),
    "map_fn in a session": over_batch(in_turn, as_session),
    "wrap_function": wrapped_function,
    "dataset": in_dataset,
    "keras": in_keras,
}
GOOD, BAD = [3.0, 0.5, 20.0], [3.0, -2.0, -5.0]


def result_before_check(x):
    y = x * 2
    assert x > 0, "-2.0 is wrong"
    return y


def argument_as_result(x):
    if x < 0:
        raise ValueError(f"{x} is wrong")
    return x


def check_in_an_arm(x):
    if x < 1:
        assert x > 0, f"{x:.1f} is wrong"
        x = tf.sqrt(x)
    return x


def check_before_a_loop(x):
    assert x > 0, "-2.0 is wrong"
    while x < 10:
        x *= 2
    return x


def check_in_an_unused_loop(x):
    y = x
    while y < 10:
        if y < 0:
            raise ValueError(f"{y} is wrong")
        y *= 2
    return x


def validate(x):
    assert x > 0, "-2.0 is wrong"


def check_in_a_callee(x):
    validate(x)
    return x + 1


CHECKED = [
    result_before_check,
    argument_as_result,
    check_in_an_arm,
    check_before_a_loop,
    check_in_an_unused_loop,
    check_in_a_callee,
    lambda x: (validate(x), x)[1],
]
CASES = [(place, function) for place in ("session", "vectorized_map") for function in CHECKED]
CASES += [(place, argument_as_result) for place in PLACES if (place, argument_as_result) not in CASES]


def assert_checks(run, function, staged):
    assert_same(run(staged, GOOD), np.float32([function(tf.constant(item)) for item in GOOD]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"-2.0 is wrong \(.*pruning.py:\d+\)"):
        run(staged, BAD)


@pytest.mark.parametrize(("place", "function"), CASES, ids=lambda each: getattr(each, "__name__", each))
def test_a_check_fails_just_where_python_does(place, function):
    assert_checks(PLACES[place], function, ag.convert(function))


@pytest.mark.parametrize("place", ["session", "vectorized_map"])
def test_a_check_in_a_tf_function_whose_result_is_unused(place):
    checked = tf.function(ag.convert(argument_as_result))

    def caller(x):
        _ = checked(x)
        return x * 2

    assert_checks(PLACES[place], caller, ag.convert(caller))


def test_equality_in_a_session_compares_values():
    def f(x):
        return (1 if x == 3 else 0) + (2 if x != 0.5 else 0) + 4 * pow(2, -1, int(x > 1) * 2 + 3)

    assert in_session(ag.convert(f), GOOD).tolist() == [f(item) for item in GOOD]
    with tf.Graph().as_default(), v1.Session() as session:
        variable = tf.Variable(3.0)
        session.run(variable.initializer)
        assert session.run(ag.convert(lambda: 1 if variable == 3 else 0)()) == 1
        assert (tf.constant(1) == 1) is False  # Unconverted code keeps TensorFlow's meaning.


def test_a_graph_that_was_traced_before_the_map():
    traced = tf.function(ag.convert(check_in_an_arm))
    traced(tf.constant(1.0))
    assert_checks(PLACES["vectorized_map"], check_in_an_arm, traced)


def test_a_lambda_that_converted_code_maps():
    def mapped(batch):
        return tf.vectorized_map(lambda x: (validate(x), x)[1], batch)

    assert_checks(lambda staged, items: staged(tf.constant(items)), lambda x: x, tf.function(ag.convert(mapped)))


@pytest.mark.parametrize("place", ["session", "vectorized_map", "vectorized_map in a session", "vectorized_map twice"])
def test_each_line_is_printed_once(place, capfd):
    def report(x):
        if x > 100:
            print("never")
        if x > 1:
            print("large", x, tf.stack([x, x]))
        return x

    PLACES[place](ag.convert(report if place != "vectorized_map twice" else lambda x: print(x) or x), GOOD)
    large = "large 3.0 [3 3]\nlarge 20.0 [20 20]\n"
    assert capfd.readouterr().out == (large if place != "vectorized_map twice" else "3.0\n0.5\n20.0\n")


@pytest.mark.parametrize(("place", "name"), [("session", "A Session"), ("vectorized_map", "tf.vectorized_map")])
def test_a_check_with_no_result_is_refused(place, name):
    line = validate.__code__.co_firstlineno + 1
    with pytest.raises(ag.StagingError, match=rf"pruning.py:{line}: {name} runs only what a result depends on"):
        PLACES[place](lambda x: ag.convert(validate)(x) or x, GOOD)


def test_a_wrapped_function_keeps_a_check_with_no_result():
    assert_checks(wrapped_function, lambda x: x, lambda x: ag.convert(validate)(x) or x)


def assignments(log, x):
    first = log + 0
    log.assign(log * 10 + 1)
    second = log + 0
    if x > 0:
        log.assign(log * 10 + 2)
    third = log + 0
    assert x < 5
    _ = log.assign_add(3) if x > 1 else log + 0
    while x > 0:
        log.assign_add(100)
        x -= 1
    return first, second, third


def test_a_session_makes_assignments_in_order():
    eager, want = tf.Variable(0), []
    for item in (2, 0):
        want += [[int(each) for each in assignments(eager, tf.constant(item))], int(eager)]
    with pytest.raises(AssertionError):
        assignments(eager, tf.constant(7))
    want.append(int(eager))
    with tf.Graph().as_default(), v1.Session() as session:
        log, x = tf.Variable(0), v1.placeholder(tf.int32, ())
        results = ag.convert(assignments)(log, x)
        for _ in range(20):
            session.run(log.initializer)
            got = []
            for item in (2, 0):
                got += [list(session.run(results, {x: item})), session.run(log)]
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(results[0], {x: 7})
            assert [*got, session.run(log)] == want


def test_an_operation_that_the_program_keeps_runs_only_when_it_is_fetched():
    def model(x):
        assert x > 0
        weight = tf.Variable(tf.random.normal([]) * 0 + 1)
        step = weight.assign_add(x)
        return weight * x, step

    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, ())
        loss, step = ag.convert(model)(x)
        session.run(v1.global_variables_initializer())
        assert [session.run(each, {x: 2.0}) for each in (loss, loss, step, loss)] == [2, 2, 3, 6]
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(step, {x: -1.0})


def test_a_session_runs_an_assertion_of_tensorflows_that_is_a_statement():
    def asserting(x):
        tf.cond(x > 0, tf.no_op, lambda: tf.raw_ops.Assert(condition=False, data=["not positive"]))
        return x

    assert in_session(ag.convert(asserting), GOOD).tolist() == GOOD
    with pytest.raises(tf.errors.InvalidArgumentError, match="not positive"):
        in_session(ag.convert(asserting), BAD)


def test_a_map_refuses_an_assignment_but_not_a_read():
    total = tf.Variable(2.0)

    def reads(x):
        while x < 10:
            x *= total
        return x

    def writes(x):
        total.assign_add(x)
        return x

    assert_same(PLACES["vectorized_map"](ag.convert(reads), GOOD), np.float32([12, 16, 20]))
    line = writes.__code__.co_firstlineno + 1
    with pytest.raises(ag.StagingError, match=rf"pruning.py:{line}: tf.vectorized_map cannot repeat a change"):
        PLACES["vectorized_map"](ag.convert(writes), GOOD)


def test_a_map_returns_a_python_number():
    assert PLACES["vectorized_map"](ag.convert(lambda x: 1 if x > 1 else 2), GOOD).numpy().tolist() == [1, 2, 1]


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
@pytest.mark.parametrize("function", [result_before_check, check_in_an_arm, check_in_an_unused_loop])
def test_tflite_converts_a_function_that_has_a_check(function):
    staged = tf.function(ag.convert(function))
    graph = staged.get_concrete_function(tf.TensorSpec([]))
    model = tf.lite.TFLiteConverter.from_concrete_functions([graph], staged).convert()
    lite = tf.lite.Interpreter(model_content=model)
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], np.float32(0.25))
    lite.invoke()
    assert lite.get_tensor(lite.get_output_details()[0]["index"]) == function(tf.constant(0.25))
