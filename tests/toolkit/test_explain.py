import asyncio
import contextvars
import html.parser
import re
import threading

import pytest

import autograph_lite as ag
from autograph_lite.frameworks import active

jax = pytest.importorskip("jax")
jnp = jax.numpy


def notes(report):
    """For each line of source that has notes, its text and theirs."""
    found, source = {}, None
    for row in str(report).splitlines():
        text = row.partition("|")[2].strip()
        if text.startswith("^ "):
            found.setdefault(source, []).append(text[2:])
        else:
            source = text
    return found


def traced(function, *arguments):
    with ag.explain() as report:
        jax.make_jaxpr(ag.convert(function))(*arguments)
    return notes(report)


def halve(x, steps=3):
    if steps > 0:
        for _ in range(steps):
            x = x * 2 if x > 0 else -x
    else:
        while steps:
            steps += 1
    total = 0
    while x > 1:
        x, total = x / 2, total + x
    return total


def test_each_way_to_run(stage):
    with ag.explain() as report:
        graph = stage(ag.convert(lambda x: halve(x)), 1.0)
    found = notes(report)
    assert sorted(found.pop("while x > 1:")[0].removeprefix("staged as a loop, carrying ").split(", ")) == [
        "total: float32[]",
        "x: float32[]",
    ]
    assert found == {
        "if steps > 0:": ["ran in Python"],
        "for _ in range(steps):": ["unrolled 3 times"],
        "x = x * 2 if x > 0 else -x": ["staged as a branch, carrying its value: float32[]; a select (reached 3 times)"],
        "while steps:": ["not reached"],
    }
    assert float(graph(1.0)) == halve(1.0)


def test_plain_values():
    converted = ag.convert(halve)
    with ag.explain() as report:
        assert [converted(1.0), converted(1.0, 2)] == [14, 6]
    converted(1.0, 9)
    assert notes(report)["for _ in range(steps):"] == ["ran in Python, 2 to 3 iterations (reached 2 times)"]
    assert str(report).startswith(f"{__file__}:{halve.__code__.co_firstlineno}, in halve\n")


def test_a_report_opened_inside_converted_code_sees_callees():
    @ag.convert
    def outer():
        with ag.explain() as report:
            halve(1.0)
        return report

    assert notes(outer())["while x > 1:"] == ["ran in Python, 3 iterations"]


def test_retraces_count_once():
    def program(x):
        a = b = c = 0
        while x > 0:
            a, b, c = b, c, x  # Each trace finds one more float.
            for _ in range(2):
                if x > 5:
                    x = x - 1
            x = x - 1
        return a

    found = traced(program, 1.0)
    assert found["for _ in range(2):"] == ["unrolled 2 times"]
    assert found["if x > 5:"] == ["staged as a branch, carrying x: float32[]; a select (reached 2 times)"]


def test_a_graph_loop_that_is_given_up_leaves_no_trace():
    def program(x):
        table = dict.fromkeys(range(20), 1)
        for i in range(20):
            if x > 0:
                x = x - 1
            table[f"key {i}"] = x
        return x

    assert traced(program, 1.0) == {
        "for i in range(20):": ["unrolled 20 times; not a graph loop, since its index goes into a Python container"],
        "if x > 0:": ["staged as a branch, carrying x: float32[]; a select (reached 20 times)"],
    }


def test_flags_and_guards_are_not_shown():
    def program(xs):
        returned = 0.0
        for v in xs:
            ag.set_loop_options(unroll=False)
            try:
                if v < 0:
                    continue
            finally:
                if v > 9:
                    break
            if v > 1:
                seen = v + 1
            if v > 3:
                return seen
            returned += v
        return returned

    found = traced(program, jnp.ones(40))
    loop, checkpoints = found.pop("for v in xs:")
    assert checkpoints == "a gradient keeps up to 7 checkpoints"
    assert loop.startswith("staged as a loop of up to 40 iterations, carrying ")
    assert sorted(re.findall(r"(?:carrying |, )([\w ]+):", loop.replace(", carrying", " carrying"))) == [
        "returned",
        "seen",
        "the returned value",
    ]
    assert found == {
        "if v < 0:": ["staged as a branch"],
        "if v > 9:": ["staged as a branch"],
        "if v > 1:": ["staged as a branch, carrying seen: float32[]; a select"],
        # The rest of the body is its other arm.
        "if v > 3:": ["staged as a branch, carrying returned: float32[]; a select"],
    }


def test_a_long_chain_has_one_note_an_arm(import_text):
    arms = "".join(f"    elif x < {n}:\n        y = {n}\n" for n in range(1, 26))
    module = import_text(f"def f(x):\n    y = 0\n    if x < 0:\n        y = -1\n{arms}    return y\n")
    found = traced(module.f, 1.0)
    assert found.pop("if x < 0:") == ["staged as a branch, carrying y: int32[]; a select"]
    assert list(found.values()) == [["staged as a branch; a select"]] * 25


class Counter:
    def run(self, xs):
        self.count, __last, rows = 0, (0.0, "tag"), []
        for v in xs:
            self.count += 1
            __last = v.sum(), "tag"
            rows.append(v * 2)
        return __last[0], jnp.stack(rows), sum(v.sum() for v in xs)


def test_state_is_named_as_the_user_spells_it():
    found = traced(lambda xs: Counter().run(xs), jnp.ones((30, 2)))
    for part in "of 30 iterations", "self.count: int32[]", "__last[0]: float32[]", "rows[...]: float32[2]":
        assert part in found["for v in xs:"][0]
    assert found["return __last[0], jnp.stack(rows), sum(v.sum() for v in xs)"] == [
        "staged as a loop of 30 iterations; vectorised"
    ]


def test_a_loop_that_starts_in_python():
    def program(x):
        while True:
            x += 1
            match x:
                case 5:
                    break
        return x

    found = traced(program, 1)
    assert found["while True:"] == ["unrolled 1 time, then staged as a loop, carrying x: int32[]"]
    assert found["case 5:"] == ["staged as a branch (reached 2 times)"]


def test_a_generator_runs_in_python():
    def odd(n):
        for i in range(n):
            if i % 2:
                yield i

    with ag.explain() as report:
        assert list(ag.convert(odd)(4)) == [1, 3]
    assert notes(report) == {"for i in range(n):": ["ran in Python"], "if i % 2:": ["ran in Python"]}


def test_a_staged_generator_shows_its_own_loop_and_none_of_the_runtimes_variables():
    def odd(n):
        for i in range(n):
            if i % 2:
                yield i

    found = traced(lambda n: sum(odd(n)), 5)
    assert any("staged as a loop" in note for note in found["for i in range(n):"])
    assert not [note for line in found.values() for note in line if "place is" in note]


def test_an_error_is_noted_and_passes_through():
    def program(x):
        while x[0] > 0:
            x = x[:1] if x else x
        return x

    with pytest.raises(ag.StagingError), ag.explain() as report:
        jax.make_jaxpr(ag.convert(program))(jnp.ones(2))
    assert notes(report)["while x[0] > 0:"][0].endswith("StagingError was raised")


def test_the_graph_is_the_same_with_a_report_open():
    without = str(jax.make_jaxpr(ag.convert(halve))(1.0))
    with ag.explain():
        assert str(jax.make_jaxpr(ag.convert(halve))(1.0)) == without


def test_threads_have_their_own_reports():
    converted, barrier, found = ag.convert(halve), threading.Barrier(4), {}

    def work(steps):
        with ag.explain() as report:
            barrier.wait(60)
            for _ in range(50):
                converted(1.0, steps)
            barrier.wait(60)
        found[steps] = notes(report)["for _ in range(steps):"]

    threads = [threading.Thread(target=work, args=(steps,)) for steps in (2, 3, 4)]
    for thread in threads:
        thread.start()
    barrier.wait(60)
    assert converted(1.0, 5) == 62
    barrier.wait(60)
    for thread in threads:
        thread.join()
    assert found == {steps: [f"ran in Python, {steps} iterations (reached 50 times)"] for steps in (2, 3, 4)}


def test_nested_reports_and_inherited_contexts():
    converted = ag.convert(halve)
    with ag.explain() as outer:
        with ag.explain() as inner:
            asyncio.run(asyncio.to_thread(converted, 1.0))
            late = contextvars.copy_context()
        late.run(converted, 1.0)
    assert notes(inner)["if steps > 0:"] == ["ran in Python"]
    assert notes(outer)["if steps > 0:"] == ["ran in Python (reached 2 times)"]


def test_the_real_operators_come_back():
    runtime = ag.convert(halve).__code__.co_consts[-1]
    before = dict(vars(runtime))
    with ag.explain() as report:
        assert vars(runtime) != before
    assert vars(runtime) == before and runtime.tracing is active.tracing
    assert str(report).startswith("No branch or loop")


def test_code_without_its_source(import_text):
    module = import_text("def f(x):\n    if x:\n        return 1\n")
    converted, emitted = ag.convert(module.f), {}
    exec(ag.to_code(module.f), emitted)
    with open(module.__file__, "w") as file:
        file.write("something = 'else'\n")
    for function in converted, emitted["tf__f"]:
        with ag.explain() as report:
            function(1)
        assert "source is missing or has changed" in str(report) and notes(report) == {"": ["ran in Python"]}


def test_html_holds_the_source_as_text(import_text):
    line = "if x == '<script>alert(1)</script> &amp; é':"
    module = import_text(
        f"def f(x, table):\n    {line}\n        pass\n    if x > 0:\n        table['<i>'] = x\n", "<b>.py"
    )
    with ag.explain() as report:
        jax.make_jaxpr(lambda x: ag.convert(module.f)(x, {"<i>": 0.0}))(1.0)
    tags, texts, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(report._repr_html_())
    assert tags == {"div", "span"}
    assert all(part in "".join(texts) for part in (line, "<b>.py", "carrying table['<i>']: float32[]"))


def test_a_graph_loop_that_fails_shows_its_body():
    def program(values):
        total = 0
        for value in values:
            if value > 0:
                total += value
            raise ValueError("always")

    with pytest.raises(ValueError, match="always"), ag.explain() as report:
        jax.make_jaxpr(ag.convert(program))(jnp.ones(5000))
    assert notes(report) == {"for value in values:": ["ValueError was raised"], "if value > 0:": ["staged as a branch"]}


def test_a_staged_loop_says_that_its_body_always_raises():
    def program(x):
        while x > 0:
            x += 1 // 0
        return x

    assert traced(program, 1.0)["while x > 0:"][0].endswith("; its body always raises ZeroDivisionError")


def test_the_alternatives_of_a_returned_value():
    def first_over(x):
        while x < 9:
            if x > 5:
                return x
            x = x * 2

    text = str(traced(lambda x: first_over(x) is None, 1.0))
    assert "the returned value is " in text and "return_value" not in text
