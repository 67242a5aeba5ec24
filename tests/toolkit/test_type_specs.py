import dataclasses

import pytest

import autograph_lite as ag

jax = pytest.importorskip("jax")


class Length:
    def __init__(self, size, unit="m"):
        self.size, self.unit = size, unit


class Height(Length):
    pass


class LengthSpec(ag.TypeSpec):
    value_type = Length

    def __init__(self, unit):
        self.unit = unit

    @classmethod
    def from_value(cls, value):
        return cls(value.unit)

    def to_components(self, value):
        return (value.size,)

    def from_components(self, components):
        return Length(*components, self.unit)


@pytest.fixture
def registered():
    ag.type_specs.register("geometry.Length")(LengthSpec)


def branch(x):
    length = Length(x * 2) if x > 0 else Length(1.0)
    return length.size, len(length.unit) * x


def loop(x):
    length = Length(x)
    while length.size < 100:
        length = Length(length.size * 2 + 10, length.unit)
    return length.size


def nested(x):
    state = {"both": (Length(x), Length(Length(0.0), "deep"))}
    for _ in range(40):
        first, second = state["both"]
        if first.size > 3:
            break
        state = {"both": (Length(first.size + 1), Length(Length(second.size.size + first.size), "deep"))}
    return state["both"][1].size.size


def early_return(x):
    def clipped(length):
        if length.size > 1:
            return Length(1.0)
        return length

    return clipped(Length(x)).size


def changed_in_place(x):
    length = alias = Length(x)
    while length.size < 10:
        length.size += 3
    return alias.size


@pytest.mark.parametrize("program", [branch, loop, nested, early_return, changed_in_place])
def test_a_class_is_carried_on_every_backend(registered, stage, program):
    graph = stage(ag.convert(program), 1.0)
    for x in -2.0, 0.5, 200.0:
        assert [float(leaf) for leaf in jax.tree.leaves(graph(x))] == jax.tree.leaves(program(x))


def test_gradients_pass_through_components(registered):
    assert jax.grad(lambda x: ag.convert(branch)(x)[0])(3.0) == 2


def unit_by_branch(x):
    return (Length(x, "km") if x > 0 else Length(x)).size


def unit_by_iteration(x):
    length = Length(x)
    while length.size > 0:
        length = Length(length.size - 1, length.unit + "'")
    return length.size


@pytest.mark.parametrize("program", [unit_by_branch, unit_by_iteration])
def test_unequal_specs_are_refused(registered, stage, program):
    with pytest.raises(ag.StagingError, match=r"test_type_specs.py:\d+: .* LengthSpec\(unit=.*equal specs"):
        stage(ag.convert(program), 1.0)


def test_a_mismatch_names_the_attribute(registered):
    def program(x):
        length = Length(x[:2, None])
        if x[0] > 0:
            length = Length(x)
        return length.size

    with pytest.raises(ag.StagingError, match=r"`length.size` is .*float32\[3\]"):
        jax.jit(ag.convert(program))(jax.numpy.ones(3))


def test_a_change_to_a_rebuilt_alias_is_refused(registered):
    def program(x):
        first = Length(x)
        chosen = first if x > 0 else Length(-x)
        chosen.unit = "km"
        return x * len(first.unit)

    with pytest.raises(ag.StagingError, match="another name also holds"):
        jax.jit(ag.convert(program))(1.0)


class Slotted:
    __slots__ = ("size", "unit")

    def __init__(self, size):
        self.size, self.unit = [size], "m"


@pytest.mark.parametrize("kind", [Length, Slotted])
def test_a_plain_class_needs_no_spec(kind):
    def program(x):
        value = kind(x) if x > 0 else kind(-x)
        return value.size, len(value.unit)

    assert jax.tree.leaves(jax.jit(ag.convert(program))(-3.0)) == [3, 1]


def test_a_spec_comes_before_a_dataclass_and_may_use_any_container():
    @dataclasses.dataclass
    class Grid:
        values: float
        size: int

    @ag.type_specs.register("test.Grid")
    class GridSpec(ag.TypeSpec):
        value_type = Grid

        def to_components(self, value):
            return {"values": [value.values]}

        def from_components(self, components):
            return Grid(components["values"][0], 3)

    @ag.convert
    def program(x):
        grid = start = Grid(x, 3)
        while grid.values < 5:
            grid = Grid(grid.values + 1, 3)
        return jax.numpy.full(grid.size, grid.values + start.values)

    assert jax.jit(program)(1.0).tolist() == [6, 6, 6]


def with_extra(x):
    length = Length(x)
    length.source = "ruler"
    return length


def reject(self, components):
    raise ValueError("not a size")


@pytest.mark.parametrize(
    ("make", "methods", "text"),
    [
        (Height, {}, "made a Length in place of a Height"),
        (with_extra, {}, "without the attribute `source`"),
        (Length, {"to_components": lambda self, value: (value.size * 2,)}, "computes new arrays"),
        (Length, {"from_components": reject}, "Faulty.from_components raised ValueError: not a size"),
        (Length, {"from_value": lambda value: None}, "from_value returned None"),
        (Length, {"to_components": ag.TypeSpec.to_components}, "to_components is not defined"),
    ],
)
def test_a_faulty_spec_is_refused(make, methods, text):
    ag.type_specs.register("test.Faulty")(type("Faulty", (LengthSpec,), methods))
    with pytest.raises(ag.StagingError, match=text):
        jax.jit(ag.convert(lambda x: (make(x) if x > 0 else make(-x)).size))(1.0)


def test_equality():
    assert LengthSpec("m") == LengthSpec("m") != LengthSpec("km")
    assert LengthSpec("m") != type("Other", (LengthSpec,), {})("m")
    assert len({LengthSpec(["m"]), LengthSpec(["m"])}) == 1
    assert ag.TypeSpec.from_value(3) == ag.TypeSpec()


def test_the_registry(registered):
    specs = ag.type_specs
    assert isinstance(specs, ag.Registry) and "geometry.Length" in specs
    assert specs.lookup("geometry.Length") is LengthSpec and specs.get_name(LengthSpec) == "geometry.Length"
    other = type("Other", (ag.TypeSpec,), {})
    for error, call in [
        (TypeError, lambda: specs.register(LengthSpec)),
        (TypeError, lambda: specs.register("a.b")(Length)),
        (TypeError, lambda: specs.lookup(b"geometry.Length")),
        (TypeError, lambda: specs.get_name(LengthSpec("m"))),
        *((ValueError, lambda name=name: specs.register(name)) for name in ("Length", "a..b", "a.b c", "a.b\n", "")),
        (ValueError, lambda: specs.register("geometry.Length")(other)),
        (ValueError, lambda: specs.register("geometry.Again")(LengthSpec)),
        (ValueError, lambda: specs.register("geometry.Length")(LengthSpec)),
        (ValueError, lambda: specs.lookup("geometry.Width")),
        (ValueError, lambda: specs.get_name(other)),
    ]:
        with pytest.raises(error):
            call()
    specs.unregister("geometry.Length")
    assert "geometry.Length" not in specs
    assert jax.jit(ag.convert(unit_by_branch))(1.0) == 1  # Without the spec, nothing says that the units must agree.


def test_a_new_definition_replaces_the_old():
    for name in "cell.Spec", "cell.Spec", "cell.Renamed":

        @ag.type_specs.register(name)
        class Spec(ag.TypeSpec):
            value_type = Length

        assert ag.type_specs.lookup(name) is Spec
    assert "cell.Spec" not in ag.type_specs


def test_the_example(run_python, pytestconfig):
    first, second = run_python(pytestconfig.rootpath / "examples/units.py").stdout.splitlines()
    assert first == "22.0" and "LengthSpec(unit='km') on one path" in second
