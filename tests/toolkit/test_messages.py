"""What a refusal or a traceback shows: every mismatch, and only the user's own names."""

import functools
import re
import traceback

import pytest

import autograph_lite as ag

jax = pytest.importorskip("jax")
jnp = jax.numpy


class Log(list):
    pass


def refusal(function, *arguments):
    """The lines of the message, without their places."""
    with pytest.raises(ag.StagingError) as caught:
        jax.make_jaxpr(ag.convert(function))(*arguments)
    return [re.sub(r"^\S+:\d+: ", "", line) for line in str(caught.value).splitlines()]


def test_a_branch_reports_every_mismatch():
    def program(x):
        first, second, table = Log(), Log([1]), {"a": 1}
        if x > 0:
            first.append(x)
            second.clear()
            table["a"] = None
        return len(first)

    assert refusal(program, 1.0) == [
        "`first` has 1 item on one path and 0 on the other. Use a builtin container, and not a subclass.",
        "`second` has 0 items on one path and 1 on the other.",
    ]


def test_a_loop_reports_every_mismatch_but_those_that_peeling_cures():
    def program(x):
        previous, first, second = None, Log(), Log()
        while x > 0:
            x, previous = x - (previous or 1), x
            first.append(x)
            second.append(x)
        return len(first)

    assert [line.split()[0] for line in refusal(program, 1.0)] == ["`first`", "`second`"]


def test_a_long_list_of_mismatches_is_cut():
    def program(x):
        logs = [Log() for _ in range(13)]
        if x > 0:
            for log in logs:
                log.append(x)

    lines = refusal(program, 1.0)
    assert len(lines) == 11 and lines[-1] == "There are 3 more."


def test_a_loop_names_the_variables_that_never_settle(monkeypatch):
    monkeypatch.setattr("autograph_lite.runtime.staging.loop._MOST_TRACES", 5)  # Each trace takes longer than the last.

    def program(x):
        a = b = ""
        while x > 0:
            x, a, b = x - 1, a + "a", "b"
        return len(a + b)

    assert "new strings or functions, in `a`." in refusal(program, 1.0)[0]
    (line,) = refusal(lambda n: functools.reduce(lambda text, _: text + "a", range(n), ""), 1)
    assert "in an intermediate value." in line


def returns_in_a_loop(x):
    while x > 0:
        if x > 2:
            return "large"
        x -= 1


def returns_two_shapes(x):
    if x > 0:
        return x, jnp.zeros((2, 2))
    return x, jnp.zeros(2)


def has_the_name_itself(x):
    return_value = None
    if x > 0:
        return_value = x
    return return_value


@pytest.mark.parametrize(
    ("program", "text"),
    [
        (returns_in_a_loop, r"The returned value is .*'large'"),
        (returns_two_shapes, r"`\[1\]` of the returned value is float32.*one shape for each value"),
        (has_the_name_itself, r"`return_value` is "),
        (lambda x: x if x > 0 else None, r"The expression is "),
    ],
)
def test_a_value_is_named_in_the_users_terms(program, text):
    assert re.match(text, refusal(program, 1.0)[0])


def test_a_traceback_has_only_the_users_names(stage):
    def program(x):
        for _ in range(2):
            while x < 9:
                if x > 0:
                    x = x + 1
                else:
                    x = x < -1 and x.no_such_attribute

    with pytest.raises(AttributeError) as caught:
        stage(ag.convert(program), 1.0)
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(caught.tb)]
    own = [(code.co_qualname, line) for code, line in frames if code.co_filename == __file__][1:]
    first = program.__code__.co_firstlineno
    assert own == [(program.__qualname__, first + offset) for offset in (1, 2, 3, 6)]


def test_the_users_own_functions_keep_their_names():
    def program(x):
        if x > 0:

            def if_body():
                pass

            names = [each.__name__ for each in (if_body, *[lambda y: y for _ in range(1)], (y for y in ()))]
            assert names == ["if_body", "<lambda>", "<genexpr>"]
        return x

    assert jax.jit(ag.convert(program))(1.0) == 1


def test_an_integer_that_python_will_not_print():
    assert "an integer of 20001 bits is too large" in refusal(lambda n: int(n) + (1 << 20000), 1)[0]


def test_every_value_that_cannot_leave_is_reported():
    def program(x):
        best, label = None, "low"
        if x > 0:
            best, label = x, "high"
        return best, label

    assert sorted(line.split()[0] for line in refusal(program, 1.0)) == ["`best`", "`label`"]


def test_an_integer_among_floats_as_the_bound_of_a_slice():
    (line,) = refusal(lambda x, i: x[: [1, 2, 0.5][i]].sum(), jnp.ones(3), 0)
    assert "Write int() around it" in line


def test_a_loop_that_keeps_adding_axes_is_refused():
    def program(x):
        while x.sum() < 9:
            x = x[None] + 1
        return x.sum()

    assert "`x` is an array of more than 6 ranks" in refusal(program, jnp.ones(2))[0]
